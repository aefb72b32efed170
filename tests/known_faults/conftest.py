"""These tests need faults that upstream may fix, so they run only where the faults were recorded."""

import pytest

from ovcheck.runtimes.worker.packages import ONNXRUNTIME_BUILDS, installed

RECORDED_ON = {"onnxruntime-openvino": "1.24.1"}


@pytest.fixture(scope="session", autouse=True)
def _recorded_runtime():
    if (found := installed(ONNXRUNTIME_BUILDS)) != RECORDED_ON:
        pytest.skip(f"these upstream faults were recorded on {RECORDED_ON}, and this is {found}")
