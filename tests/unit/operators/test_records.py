import pkgutil
import subprocess
import sys

from ovcheck.ir.schemas import schema_history
from ovcheck.operators.registry import recorded_operators
from ovcheck.operators.signature import Signature
from tests.support import ROOT


def test_an_input_is_constant_by_its_own_operator_and_not_by_its_name():
    top, attention = Signature("TopK", 11), Signature("Attention", 23)
    assert top.input_name(1) == attention.input_name(1) == "K"
    assert (top.constant_by_default(1), attention.constant_by_default(1)) == (True, False)


def test_a_record_names_only_what_its_schemas_have():
    for op, record in recorded_operators().items():
        history = schema_history(op)
        inputs = {formal.name for schema in history for formal in schema.inputs}
        assert {*record.spec.constant_inputs, *record.spec.scalar_inputs} <= inputs, op
        assert record.spec.choices.keys() <= {name for schema in history for name in schema.attributes}, op


def test_the_draws_and_plainer_operators_that_a_record_names_exist():
    records = recorded_operators()
    draws = {record.fuzzing.draw for record in records.values()} - {None}
    assert len(draws) > 20
    assert all(callable(pkgutil.resolve_name(f"ovcheck.operators.draws.{draw}")) for draw in draws)
    for op, record in records.items():
        for plainer in record.fuzzing.plainer:
            assert op not in records[plainer].fuzzing.plainer  # or shrinking would go round in circles


def test_loading_every_record_imports_no_draw():
    script = "import sys, ovcheck.operators.registry as r; r.recorded_operators(); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True
    )
    assert "ovcheck.operators.standard.shape" in done.stdout
    assert "ovcheck.operators.draws" not in done.stdout


def test_whatever_quantizes_rounds():
    """Or a comparison would take its integers for labels, which no error may move."""
    quantizers = [record for record in recorded_operators().values() if record.numerics.quantizes]
    assert len(quantizers) > 1 and all(record.numerics.rounds for record in quantizers)
