"""These tests need faults that upstream may fix, so they run only where the faults were recorded."""

import pytest

from ovcheck.runtimes.worker.packages import ONNXRUNTIME_BUILDS, installed

RECORDED_ON = {"onnxruntime-openvino": "1.24.1"}


@pytest.fixture(scope="session", autouse=True)
def _recorded_runtime():
    if (found := installed(ONNXRUNTIME_BUILDS)) != RECORDED_ON:
        pytest.skip(f"these upstream faults were recorded on {RECORDED_ON}, and this is {found}")


@pytest.fixture(scope="session")
def _scans():
    return {}


@pytest.fixture
def scan(ovcheck, _scans, request):
    """Scans one variant on one provider. Tests that ask the same share the result, so they plant nothing."""

    def call(op, dtype, opset, provider):
        skipped = frozenset(request.fixturenames) & {"no_triggers", "no_large_probes"}
        key = (op, dtype, int(opset), provider, skipped)
        if key not in _scans:
            _scans[key] = ovcheck("scan", op, "--dtype", dtype, "--opset", opset, "--provider", provider)
        return _scans[key]

    return call
