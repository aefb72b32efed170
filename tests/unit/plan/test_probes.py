"""No probe is lost by mistake."""

import pytest

from ovcheck.ir import schemas
from ovcheck.ir.build import INVALID_MODEL
from ovcheck.operators import registry
from ovcheck.operators.signature import Mismatch, Signature
from ovcheck.plan.probes import Overrides, probe_context, probe_experiment
from ovcheck.plan.scan import scan_opsets

PROBED = sorted(name for name, record in registry.recorded_operators().items() if record.probes)

# ONNX's own shape inference refuses this operator's function body when `axes` is left to its default.
REFUSED_BY_ONNX = {"MeanVarianceNormalization": "must be specified for a Constant node"}


def is_deliberate(error):
    """Probes are shared among opsets and kindred operators, so they may name what only another has."""
    return any(
        words in str(error) for words in ("has it: change the opset", "has no output", "has only 1 outputs")
    )


@pytest.mark.parametrize("op", PROBED)
def test_every_opset_takes_probes_and_none_is_dropped_by_mistake(op):
    for opset in scan_opsets(op):
        signature = Signature(op, opset)
        dtype = schemas.variant_dtypes(signature.schema)[0]
        taken, dropped = 0, {}
        for probe in registry.operator(op).probes(probe_context(signature, dtype)):
            try:
                probe_experiment(probe, signature, dtype, Overrides())
                taken += 1
            except (Mismatch, *INVALID_MODEL) as error:
                if not is_deliberate(error) and not (
                    op in REFUSED_BY_ONNX and REFUSED_BY_ONNX[op] in str(error)
                ):
                    dropped[probe.hazard] = str(error)
        assert taken, f"no probe at opset {opset}"
        assert not dropped, f"at opset {opset}"
