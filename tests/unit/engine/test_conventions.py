"""The id of a fuzzed fault rests on a convention's code, and never on its sentence."""

import ast
from collections import Counter

import numpy as np
import pytest

from ovcheck.engine.findings import severity
from ovcheck.engine.settings import Settings
from ovcheck.fuzzing import convention_ids
from ovcheck.fuzzing.confirm import confirm
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.nodes import node_results
from ovcheck.fuzzing.symptom import Symptom
from ovcheck.ir.node import Node
from ovcheck.results import kinds
from ovcheck.results.kinds import FindingKind
from ovcheck.results.report import stable_id
from ovcheck.runtimes.client import Runner
from ovcheck.runtimes.registry import runtime
from ovcheck.runtimes.target import Target
from tests.support import ROOT


def declared_codes():
    codes = []
    for path in (ROOT / "ovcheck").rglob("*.py"):
        source = path.read_text(encoding="utf-8")
        if "Convention(" in source:
            calls = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)]
            first = [call.args[0] for call in calls if ast.unparse(call.func) == "Convention"]
            codes += [getattr(kinds, item.id) if isinstance(item, ast.Name) else item.value for item in first]
    return codes


def test_rewording_a_sentence_changes_no_id(plant_in_cpu, monkeypatch, request):
    plant_in_cpu("y[np.isnan(x)] = 7")
    nodes = [Node.make("Max", 14, ["a", "b"], ["c"], {}), Node.make("Neg", 14, ["c"], ["d"], {})]
    ones = np.ones(2, np.float32)
    truths = node_results(nodes[0], {"a": ones, "b": ones}) | node_results(nodes[1], {"c": ones})
    draft = Draft(14, nodes, {"a": np.float32([1, np.nan]), "b": ones}, frozenset(), ["d"], truths)

    runner = Runner(Target(runtime("cpu")), timeout=60)
    request.addfinalizer(runner.stop)

    def finding():
        return confirm(runner, draft, Symptom(FindingKind.VALUE), Settings()).run.findings[0]

    before = finding()
    monkeypatch.setattr(severity, "_SILENT_ON_NAN", severity._SILENT_ON_NAN._replace(why="in other words"))
    after = finding()
    assert before.convention != after.convention == "in other words"
    assert before.root == after.root == "25cf5ee23a78"
    assert before.id == after.id


@pytest.mark.parametrize(
    ("code", "root"),
    [("requantized", "ac226106d41b"), ("like-the-body", "125efa933ffe"), ("mask-before-cap", "760737d78b28")],
)
def test_stored_roots_still_match(code, root):
    assert stable_id(convention_ids.hashed_text(code), "") == root


def test_the_frozen_texts_never_change():
    assert stable_id(sorted(convention_ids._FROZEN_TEXTS.items())) == "3416f90a7b1f"


def test_a_code_with_no_frozen_text_is_hashed_as_it_is():
    assert convention_ids.hashed_text("a-new-code") == "a-new-code"


def test_codes_are_unique_and_none_with_stored_ids_is_renamed():
    counts = Counter(declared_codes())
    assert set(counts.values()) == {1}
    assert counts.keys() >= convention_ids._FROZEN_TEXTS.keys()
