"""Every operator is found by its name, and is probed or left out with a reason."""

import importlib
import pkgutil

from ovcheck import operators
from ovcheck.ir import schemas
from ovcheck.operators import registry
from ovcheck.operators.families import FAMILIES

PROBED = sorted(name for name, record in registry.recorded_operators().items() if record.probes)


def test_each_operator_is_probed_or_left_out():
    left_out = [op for op, record in registry.recorded_operators().items() if record.unprobed]
    assert sorted(filter(schemas.is_standard, [*PROBED, *left_out])) == schemas.standard_operators()
    assert len(PROBED) >= 150


def test_the_table_of_families_is_what_their_modules_list():
    listed = {}
    for module in pkgutil.walk_packages(operators.__path__, "ovcheck.operators."):
        if records := getattr(importlib.import_module(module.name), "OPERATORS", ()):
            listed[module.name.removeprefix("ovcheck.operators.")] = sorted(record.op for record in records)
    assert {family: sorted(ops.split()) for family, ops in FAMILIES.items()} == listed
    every = [op for ops in listed.values() for op in ops]
    assert len(set(every)) == len(every)
