"""Every operator is probed or left out with a reason."""

from ovcheck.ir import schemas
from ovcheck.operators import registry

PROBED = sorted(name for name, record in registry.recorded_operators().items() if record.probes)


def test_each_operator_is_probed_or_left_out():
    left_out = [op for op, record in registry.recorded_operators().items() if record.unprobed]
    assert sorted(filter(schemas.is_standard, [*PROBED, *left_out])) == schemas.standard_operators()
    assert len(PROBED) >= 150
