"""The rules of style that a program can check."""

import ast
from collections import Counter

import pytest

from ovcheck.operators.registry import recorded_operators
from ovcheck.reference.interpreter import CONTAINER_OPS, CONTROL_OPS
from tests.support import ROOT

PACKAGE = ROOT / "ovcheck"
PREDICATES = ("bool", "any", "all", "isinstance", "startswith", "endswith", "isdisjoint")


@pytest.fixture(scope="module")
def nodes():
    """Each node of each source file, with its place."""
    found = []
    for path in sorted(PACKAGE.rglob("*.py")):
        name = path.relative_to(PACKAGE).as_posix()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            found.append((f"{name}:{getattr(node, 'lineno', '')}", node))
    return found


def is_condition(node):
    match node:
        case ast.Compare() | ast.UnaryOp(op=ast.Not()):
            return True
        case ast.BoolOp(values=values):
            return any(map(is_condition, values))
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            return name in PREDICATES or name.lstrip("_").startswith(("is_", "has_"))
    return False


def is_sequence(node):
    if isinstance(node, ast.Constant):
        return isinstance(node.value, str | bytes)
    return isinstance(node, ast.List | ast.Tuple | ast.JoinedStr | ast.ListComp)


def hides_an_if(node):
    match node:
        case ast.BinOp(left=left, op=ast.Mult(), right=right):
            return (is_sequence(left) and is_condition(right)) or (is_sequence(right) and is_condition(left))
        case ast.For(iter=ast.IfExp()) | ast.comprehension(iter=ast.IfExp()):
            return True
        case ast.IfExp(body=ast.IfExp()) | ast.IfExp(orelse=ast.IfExp()):
            return True
    return False


@pytest.mark.parametrize(
    "code",
    ["[x] * (a > b)", "bool(a) * 'text'", "[x for x in (a if b else ())]", "a if b else c if d else e"],
)
def test_the_check_knows_a_hidden_if(code):
    assert any(map(hides_an_if, ast.walk(ast.parse(code))))


def test_an_if_is_written_as_an_if(nodes):
    assert [place for place, node in nodes if hides_an_if(node)] == []


def test_no_variable_is_called_own(nodes):
    variables = [(place, node.id) for place, node in nodes if isinstance(node, ast.Name)]
    arguments = [(place, node.arg) for place, node in nodes if isinstance(node, ast.arg)]
    # The report's `own` is a key of the stored format.
    assert [place for place, name in variables + arguments if name == "own" and "results/" not in place] == []


def test_a_class_name_has_one_meaning(nodes):
    """The API's classes are the public forms of the report's records, under the same names."""
    classes = [(place, node.name) for place, node in nodes if isinstance(node, ast.ClassDef)]
    names = Counter(name for place, name in classes if not place.startswith(("api/report", "api/changes")))
    assert [name for name, count in names.items() if count > 1] == []


def test_a_remark_has_at_most_two_details_without_a_name(nodes):
    calls = [(place, node) for place, node in nodes if isinstance(node, ast.Call)]
    remarks = [(place, call) for place, call in calls if getattr(call.func, "id", "") == "Remark"]
    assert remarks and [place for place, call in remarks if len(call.args) > 3] == []


def test_the_core_asks_an_operators_record_and_not_its_name(nodes):
    """A table by name would silently miss a new operator."""
    names = {name for op, record in recorded_operators().items() for name in (op, record.name)}
    names -= {*CONTROL_OPS, "Constant", "Identity", "ZipMap", "ai.onnx.ml.ZipMap"}
    names = {name for name in names if not name.startswith(CONTAINER_OPS)}
    named = [
        (place, node.value)
        for place, node in nodes
        if place.startswith(("engine/", "localize/", "reference/"))
        and isinstance(node, ast.Constant)
        and node.value in names
    ]
    assert named == []
