"""Tree ensembles. A threshold is compared exactly, so only the sum of the leaves has a budget."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ovcheck.ir.node import Node
from ovcheck.numerics import DType
from ovcheck.operators import (
    Array,
    Call,
    Spec,
    Truth,
    dtypes,
)
from ovcheck.operators.constraints import trees as constraints
from ovcheck.operators.constraints.check import Constraints
from ovcheck.operators.constraints.trees import AGGREGATES, MEMBER, MODES
from ovcheck.operators.ml import tree_probes
from ovcheck.operators.ml.common import (
    POST_TRANSFORM,
    SCORE_BUDGET,
    both_classes,
    class_labels,
    classified,
    numbers,
    record,
    rows,
    top_label,
    transform_of,
    transform_readings,
    transformed,
)
from ovcheck.operators.operator import Convention, NoReference, Readings

# In the order of the modes.
_TESTS = (np.less_equal, np.less, np.greater_equal, np.greater, np.equal, np.not_equal)
_LEAF = len(MODES)
_NO_VOTE = Convention("class-with-no-vote", "the spec does not say whether a class with no vote may win")


class Forest(NamedTuple):
    """A node's trees as arrays. Branches and leaves share one numbering."""

    roots: Array
    modes: Array
    features: Array
    thresholds: Array
    if_missing: Array  # whether NaN takes the true branch
    children: Array  # [node, 2]: for false and for true
    members: dict[int, Array]  # of each node that tests for membership
    # These have an entry for each vote, sorted by leaf.
    leaves: Array
    targets: Array
    weights: Array


_FORESTS: WeakKeyDictionary[Node, Forest] = WeakKeyDictionary()


def _listed_forest(call: Call, votes: str) -> Forest:
    """The forest of a classifier or a regressor, whose nodes go by a tree id and a node id.

    `votes` starts the names of the leaves' attributes.
    """
    trees = call.get("nodes_treeids")
    place = {key: at for at, key in enumerate(zip(trees, call.get("nodes_nodeids"), strict=True))}
    modes = np.array([(*MODES, "LEAF").index(mode) for mode in call.get("nodes_modes")])
    children = [
        (0, 0) if mode == _LEAF else (place[tree, no], place[tree, yes])
        for tree, mode, no, yes in zip(
            trees, modes, call.get("nodes_falsenodeids"), call.get("nodes_truenodeids"), strict=True
        )
    ]
    keys = zip(call.get(f"{votes}_treeids"), call.get(f"{votes}_nodeids"), strict=True)
    leaves = np.array([place[key] for key in keys])
    order = np.argsort(leaves, kind="stable")
    return Forest(
        roots=np.unique(trees, return_index=True)[1],
        modes=modes,
        features=np.array(call.get("nodes_featureids")),
        thresholds=numbers(call, "nodes_values"),
        if_missing=np.array(call.get("nodes_missing_value_tracks_true") or [0] * len(modes), bool),
        children=np.array(children),
        members={},
        leaves=leaves[order],
        targets=np.array(call.get(f"{votes}_ids"))[order],
        weights=numbers(call, f"{votes}_weights")[order],
    )


def _indexed_forest(call: Call) -> Forest:
    """The forest of a TreeEnsemble, which lists its branches and its leaves apart."""
    modes = np.asarray(call.get("nodes_modes"))
    weights = numbers(call, "leaf_weights")
    children = [
        np.add(call.get(f"nodes_{side}nodeids"), len(modes) * np.array(call.get(f"nodes_{side}leafs")))
        for side in ("false", "true")
    ]
    values = numbers(call, "membership_values")
    sets = np.split(values, np.flatnonzero(np.isnan(values)))
    return Forest(
        roots=np.array(call.get("tree_roots")),
        modes=np.append(modes, np.full(len(weights), _LEAF)),
        features=np.array(call.get("nodes_featureids")),
        thresholds=numbers(call, "nodes_splits"),
        if_missing=np.array(call.get("nodes_missing_value_tracks_true") or [0] * len(modes), bool),
        children=np.stack(children, axis=1),
        members=dict(zip(np.flatnonzero(modes == MEMBER).tolist(), sets, strict=False)),
        leaves=len(modes) + np.arange(len(weights)),
        targets=np.array(call.get("leaf_targetids")),
        weights=weights,
    )


def _forest(call: Call, votes: str = "") -> Forest:
    if call.node not in _FORESTS:
        _FORESTS[call.node] = _listed_forest(call, votes) if votes else _indexed_forest(call)
    return _FORESTS[call.node]


def _leaves_reached(forest: Forest, x: Array) -> Array:
    """By row and tree, the leaf that the row ends in."""
    at = np.tile(forest.roots, (len(x), 1))
    while True:
        row, tree = np.nonzero(forest.modes[at] != _LEAF)
        if not row.size:
            return at
        node = at[row, tree]
        value = x[row, forest.features[node]]
        mode = forest.modes[node]
        holds = np.zeros(len(node), bool)
        for number, test in enumerate(_TESTS):
            holds |= (mode == number) & test(value, forest.thresholds[node])
        for member in np.unique(node[mode == MEMBER]).tolist():
            holds[node == member] = np.isin(value[node == member], forest.members[member])
        holds = np.where(np.isnan(value), forest.if_missing[node], holds)
        at[row, tree] = forest.children[node, holds.astype(int)]


def _scores(call: Call, forest: Forest, count: int, aggregate: str, dtype: DType) -> Truth:
    """Each row's votes for each of `count` targets, before any base value."""
    x = rows(call)
    compared = forest.thresholds if call.raw(0).dtype == dtypes.FLOAT32 else x
    if call.raw(0).dtype != dtypes.FLOAT64 and not dtypes.same_values(compared.astype("f"), compared).all():
        raise NoReference("the spec does not say in which type a feature is compared with a threshold")
    reached = _leaves_reached(forest, x).ravel()
    starts, ends = (np.searchsorted(forest.leaves, reached, side) for side in ("left", "right"))
    visit = np.repeat(np.arange(len(reached)), ends - starts)
    vote = ends[visit] - np.cumsum(ends - starts)[visit] + np.arange(len(visit))
    cells = (visit // len(forest.roots), forest.targets[vote])
    weights = forest.weights[vote]

    def gathered(join: np.ufunc, values: Array | float, start: float = 0.0) -> Array:
        table = np.full((len(x), count), start)
        join.at(table, cells, values)
        return table

    terms = gathered(np.add, 1.0)
    if aggregate in ("MIN", "MAX"):
        value = gathered(np.fmin if aggregate == "MIN" else np.fmax, weights, np.nan)
        return Truth(np.nan_to_num(value), dtype, ulps=2.0).undefined_where(terms == 0, "no leaf has a vote")
    divisor = len(forest.roots) if aggregate == "AVERAGE" else 1
    value, scale = (gathered(np.add, item) / divisor for item in (weights, np.abs(weights)))
    if dtype == dtypes.FLOAT64:  # the sum is taken again in long double, to be more accurate than a result
        value = np.zeros(value.shape, np.longdouble)
        np.add.at(value, cells, weights.astype(np.longdouble) / divisor)
    return Truth(value, dtype, ulps=2.0 * (float(terms.max(initial=0)) + 1), scale=scale)


def _with_base(scores: Truth, base: Array) -> Truth:
    if not base.size:
        return scores
    scale = np.fmax(scores.scale, np.abs(scores.value)) + np.abs(base)
    return replace(scores, value=scores.value + base, scale=scale)


def regressor(call: Call) -> Truth:
    forest = _forest(call, "target")
    scores = _scores(call, forest, call.get("n_targets"), call.get("aggregate_function"), dtypes.FLOAT32)
    return transformed(_with_base(scores, numbers(call, "base_values")), call.get("post_transform"))


def ensemble(call: Call) -> Truth:
    aggregate = AGGREGATES[call.get("aggregate_function")]
    scores = _scores(call, _forest(call), call.get("n_targets"), aggregate, call.raw(0).dtype)
    return transformed(scores, transform_of(call))


def classifier(call: Call) -> list[Truth]:
    forest = _forest(call, "class")
    base = numbers(call, "base_values")
    classes = len(class_labels(call))
    if classes > 2 and base.size == 1 and base.any():
        raise NoReference("the spec does not say which classes a single base value is for")
    if classes > 2 or (classes == 2 and len(np.unique(forest.targets)) == 2):
        return classified(call, _with_base(_scores(call, forest, classes, "SUM", dtypes.FLOAT32), base))
    # Converters give a binary model one score. Runtimes and onnx.reference agree on it in these forms.
    positive = bool((forest.weights >= 0).all())
    transform = call.get("post_transform")
    is_probability = positive and transform == "NONE"
    if (
        classes < 2
        or forest.targets.any()
        or base.size > 1
        or not (is_probability or transform == "LOGISTIC")
    ):
        raise NoReference("the spec does not say what this classifier with one score gives the other class")
    pair = both_classes(_with_base(_scores(call, forest, 1, "SUM", dtypes.FLOAT32), base))
    if is_probability:
        return classified(call, _with_base(pair, np.array([1.0, 0.0])))
    label, scores = classified(call, pair)
    if positive:
        # A runtime may take a sum of positive weights for a probability, and choose the label at 0.5.
        score = pair.value[:, 1]
        is_open = (score >= 0) & (score <= 0.5 + pair.allowance()[:, 1])
        label = label.undefined_where(is_open, "the spec does not say from which score the second class wins")
    return [label, scores]


def _classifier_readings(call: Call) -> Iterator[tuple[Convention, Sequence[Truth] | None]]:
    yield from transform_readings(classifier)(call)
    forest = _forest(call, "class")
    labels = class_labels(call)
    if numbers(call, "base_values").size or (len(labels) <= 2 and not forest.targets.any()):
        return  # each class has a score
    counting = forest._replace(weights=np.ones_like(forest.weights))
    has_vote = _scores(call, counting, len(labels), "SUM", dtypes.FLOAT32).value > 0
    if not has_vote.all():
        scores = _scores(call, forest, len(labels), "SUM", dtypes.FLOAT32)
        value = np.where(has_vote, scores.value, -np.inf)
        yield _NO_VOTE, [top_label(labels, value, value - scores.allowance(), value + scores.allowance())]


def _spec(readings: Readings, checks: Constraints, **choices: tuple[str, ...]) -> Spec:
    trained = "nodes_", "target_", "class_", "leaf_", "tree_roots", "membership_values", "classlabels_"
    return Spec(constraints=checks, choices=choices, trained=trained, readings=readings)


OPERATORS = (
    record(
        "TreeEnsemble",
        ensemble,
        SCORE_BUDGET,
        tree_probes.ensemble,
        spec=_spec(transform_readings(ensemble), constraints.ensemble),
    ),
    record(
        "TreeEnsembleClassifier",
        classifier,
        SCORE_BUDGET,
        tree_probes.classifier,
        spec=_spec(_classifier_readings, constraints.classifier, **POST_TRANSFORM),
    ),
    record(
        "TreeEnsembleRegressor",
        regressor,
        SCORE_BUDGET,
        tree_probes.regressor,
        spec=_spec(
            transform_readings(regressor),
            constraints.regressor,
            aggregate_function=AGGREGATES,
            **POST_TRANSFORM,
        ),
    ),
)
