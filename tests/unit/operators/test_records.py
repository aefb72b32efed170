from ovcheck.ir.schemas import schema_history
from ovcheck.operators.registry import recorded_operators
from ovcheck.operators.signature import Signature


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
