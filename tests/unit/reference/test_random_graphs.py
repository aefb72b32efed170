"""On random graphs, honest rounding raises no alarm and planted errors do.

`python -m tests.unit.reference.test_random_graphs 300` prints the figures of docs/results/graphs.md.
"""

import sys
from collections import Counter
from functools import partial
from itertools import chain, tee

import numpy as np
import pytest

from ovcheck.ir.graph import Graph
from ovcheck.judge.verdict import FIRST_FAULT, judge
from ovcheck.reference.graph_tolerance import GraphTolerance
from tests.honest_evaluator import HonestEvaluator
from tests.networks import random_graph

FORMS = ("float32", "float16", "qdq")
ERRORS = (0.001, 0.01, 0.1)
EVALUATORS = 6


class Judged:
    def __init__(self, model, x):
        tolerance, self.name = GraphTolerance(Graph(model), {"x": x[None]}), model.graph.output[0].name
        self.first = tolerance.truths()
        self.truths = chain([self.first], tolerance.wider())

    def refuses(self, y):
        self.truths, truths = tee(self.truths)
        wrong = np.ones(y.shape, bool)
        for truth in truths:
            wrong &= judge(y[None], truth[self.name])[0] >= FIRST_FAULT
            if not wrong.any():
                return False
        return True

    def share(self):
        truth = self.first[self.name]
        return np.linalg.norm(truth.allowance()) / (np.linalg.norm(truth.value) or 1)


def scaled(target, error, node, result):
    return result * result.dtype.type(1 + error) if node.name == target else result


def survey(form, seeds, errors):
    """Counts the alarms, and the errors that were planted in one node, reached the output and were caught."""
    counts, shares = Counter(), []
    for seed in seeds:
        model, x = random_graph(seed, form)
        judged = Judged(model, x)
        shares.append(judged.share())
        for evaluator in range(seed * EVALUATORS, (seed + 1) * EVALUATORS):
            counts["alarms"] += judged.refuses(right := HonestEvaluator(evaluator).run(model, x))
        exact = ("ArgMax", "Greater", "QuantizeLinear", "DequantizeLinear")
        target = np.random.default_rng(seed).choice(
            [n.name for n in model.graph.node if n.op_type not in exact]
        )
        for error in errors:
            wrong = HonestEvaluator(evaluator).run(model, x, partial(scaled, target, error))
            # A later node may undo an error, as a normalization does.
            if np.linalg.norm((wrong - right).astype(float)) > error / 4 * np.linalg.norm(
                right.astype(float)
            ):
                counts["planted", error] += 1
                counts["caught", error] += judged.refuses(wrong)
    return counts, shares


@pytest.mark.parametrize(("form", "error"), [("float32", 0.001), ("float16", 0.1), ("qdq", 0.1)])
def test_honest_rounding_passes_and_planted_errors_do_not(form, error):
    counts, shares = survey(form, range(8), [error])
    assert counts["alarms"] == 0
    assert counts["caught", error] == counts["planted", error] >= 4
    assert np.median(shares) < error / 4


if __name__ == "__main__":
    for form in sys.argv[2:] or FORMS:
        counts, shares = survey(form, range(int(sys.argv[1])), ERRORS)
        caught = {error: f"{counts['caught', error]} of {counts['planted', error]}" for error in ERRORS}
        print(f"{form}: {counts['alarms']} alarms; caught {caught}")
        print(f"  median share {np.median(shares):.4%}; {sum(share > 0.1 for share in shares)} over 10%")
