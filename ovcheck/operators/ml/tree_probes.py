"""Probes of the tree ensembles. Each differs from the ordinary forest in one way, so faults stay apart."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, cycle, product
from typing import Any

import numpy as np

from ovcheck.ir.schemas import schema_at
from ovcheck.numerics import Array, dtypes
from ovcheck.operators.constraints.trees import AGGREGATES, COMPARISONS, MODES
from ovcheck.operators.ml.common import TRANSFORMS
from ovcheck.operators.ml.probe_parts import (
    FEATURES,
    ROWS,
    Attributes,
    label_lists,
    rounded_normal,
    transforms_of,
)
from ovcheck.operators.ml.seeded_trees import (
    THRESHOLDS,
    Order,
    Tree,
    TreeBranch,
    TreeLeaf,
    Votes,
    by_id,
    by_level,
    by_position,
    children_first,
    false_first,
    full_tree,
    true_first,
    whole_number,
)
from ovcheck.operators.probe import LARGE, LARGE_ELEMENTS, Probe, ProbeContext
from ovcheck.operators.probes.layouts import is_main_variant

_ORDERS = (true_first, false_first, by_level, children_first)
_TREES = 3
_DEPTH = 2
_SEVERAL = 3  # targets or classes; runtimes have other code for one target, and for two classes
# Trees, rows and features. ONNX Runtime shares out the trees of one row from 80 trees, and over 50 rows
# either the trees or, if they are few, the rows.
_THREADED = ((90, 331, 397), (90, 1, LARGE_ELEMENTS), (1, 331, 397))
# Runtimes keep small whole numbers as the bits of a mask, and others in a set or as a chain of branches.
_CATEGORIES: dict[str, list[float]] = {
    "small": [1, 3, 4, 9],
    "zero": [0, 2, 5],
    "word-ends": [1, 31, 32, 33, 63, 64, 65],
    "negative": [-1, -3, 2],
    "fractions": [0.5, 1.5, 3],
}
_MANY_CATEGORIES = 1000  # float16 holds each even number up to twice this


@dataclass(frozen=True)
class _Forests:
    """Makes the forests and the probes of one variant. This class does so for the regressor."""

    context: ProbeContext
    targets: int = 1
    weights: tuple[float, float] = (-2, 2)  # the range of a leaf's weight

    def weight(self) -> float:
        return round(float(self.context.uniform(*self.weights, 1)[0]), 3)

    def votes(self) -> Votes:
        return [(target, self.weight()) for target in range(self.targets)]

    def leaf(self) -> Tree:
        return TreeLeaf(self.votes())

    def trees(self, number: int = _TREES, features: int = FEATURES, **settings: Any) -> list[Tree]:
        return [full_tree(self.context, _DEPTH, features, self.votes, **settings) for _ in range(number)]

    def spelled(self, trees: Sequence[Tree], order: Order = true_first) -> Attributes:
        return {"n_targets": self.targets, **by_id(trees, "target", order)}

    def choice(self, name: str, value: str) -> Attributes:
        return {name: value}

    def probe(self, hazard: str, trees: Sequence[Tree], x: Array | None = None, **further: Any) -> Probe:
        x = rounded_normal(self.context, ROWS, FEATURES) if x is None else x
        return Probe(hazard, [x], self.spelled(trees) | further)


class _ClassForests(_Forests):
    def spelled(self, trees: Sequence[Tree], order: Order = true_first) -> Attributes:
        """With one target, it is the form in which converters write a model of two classes."""
        return {"classlabels_int64s": list(range(max(self.targets, 2))), **by_id(trees, "class", order)}


class _EnsembleForests(_Forests):
    def votes(self) -> Votes:
        return [(whole_number(self.context, self.targets), self.weight())]

    def spelled(self, trees: Sequence[Tree], order: Order = true_first) -> Attributes:
        return {"n_targets": self.targets, **by_position(trees, self.context.dtype, order)}

    def choice(self, name: str, value: str) -> Attributes:
        choices = TRANSFORMS if name == "post_transform" else AGGREGATES
        return {name: choices.index(value)}


def _near(context: ProbeContext, values: Array) -> Array:
    """The values in the variant's dtype, each with its two neighbours."""
    exact = context.cast(values)
    if not context.floating:
        return np.concatenate([exact - 1, exact, exact + 1])
    inner = exact[exact != 0]  # the neighbours of zero are subnormal, and may be flushed
    return np.concatenate([exact, np.nextafter(inner, 2 * inner), np.nextafter(inner, 0 * inner)])


def _in_every_column(context: ProbeContext, values: Array) -> Array:
    """Rows in which each feature takes every value, in an order of its own."""
    return np.asarray(values[np.argsort(context.uniform(0, 1, len(values), FEATURES), axis=0)])


def _comparisons(forests: _Forests) -> Iterator[Probe]:
    """Each mode on its thresholds and on NaN: in every branch, and beside another, which takes other code."""
    context = forests.context
    on_thresholds = _in_every_column(context, _near(context, THRESHOLDS))
    for mode, other in zip(COMPARISONS, (COMPARISONS[1], *[COMPARISONS[0]] * 5), strict=True):
        yield forests.probe(f"{mode},on-threshold", forests.trees(mode=mode), on_thresholds)
        if not context.main_dtype:
            continue
        mixed = [*forests.trees(mode=mode), *forests.trees(1, mode=other)]
        yield forests.probe(f"{mode},on-threshold", mixed, on_thresholds)
        missing = _in_every_column(context, context.cast([np.nan, np.nan, np.nan, -1, 0, 0.5, 1]))
        if_false = forests.trees(1, mode=mode)
        if_true = forests.trees(1, mode=mode, missing_is_true=True)
        for trees in (if_false, [*if_false, *if_true], [*if_true, *forests.trees(1, mode=other)]):
            yield forests.probe(f"{mode},nan", trees, missing)
    if context.floating:
        extremes = _in_every_column(context, context.cast([np.inf, -np.inf, -0.0, 0, 1]))
        yield forests.probe("infinity", forests.trees(), extremes)


def _transforms(forests: _Forests) -> Iterator[Probe]:
    # PROBIT takes probabilities, so the weights of all trees must add up to less than 1.
    shares = replace(forests, weights=(0.01, 0.3))
    large = replace(forests, weights=(-200, 200))
    for hazard, transform in transforms_of(forests.targets):
        attributes = forests.choice("post_transform", transform)
        fitting = shares if transform == "PROBIT" else forests
        yield fitting.probe(hazard, fitting.trees(), **attributes)
        if forests.targets < _SEVERAL or not forests.context.main_opset:
            continue
        if transform == "SOFTMAX_ZERO":  # the last target gets no vote
            yield forests.probe(f"{hazard},zeros", replace(shares, targets=2).trees(), **attributes)
        elif transform != "PROBIT":
            yield large.probe(f"{hazard},overflow", large.trees(), **attributes)


def _uneven_trees(forests: _Forests) -> list[Tree]:
    """Trees that are one path, with a leaf beside each branch: on one side, on the other, and in turn."""
    trees = []
    for sides in ([True], [False], [True, False, True, False, False, True]):
        tree: Tree = TreeBranch(0, 0.0, forests.leaf(), forests.leaf())
        for level, goes_on_if_true in enumerate(sides, 1):
            if goes_on_if_true:
                tree = TreeBranch(level % FEATURES, 1.0, tree, forests.leaf())
            else:
                tree = TreeBranch(level % FEATURES, -1.0, forests.leaf(), tree)
        trees.append(tree)
    return trees


def _structures(forests: _Forests) -> Iterator[Probe]:
    context = forests.context
    yield forests.probe("leaf-only", [forests.leaf(), forests.leaf()])
    yield forests.probe("leaf-only", [forests.leaf(), *forests.trees(1), forests.leaf()])
    yield forests.probe("one-row", forests.trees(), rounded_normal(context, 1, FEATURES))
    x = rounded_normal(context, ROWS, FEATURES)
    for order in _ORDERS[1:]:
        yield Probe("node-order", [x], forests.spelled(forests.trees(), order))


def _category_inputs(context: ProbeContext, categories: Sequence[float]) -> Array:
    """Rows of categories, of the whole numbers beside them, and of those that a mask may take for them."""
    steps = np.array([0, -1, 1, 32, 64])
    return _in_every_column(context, context.cast(np.unique(np.add.outer(categories, steps))))


def _chains(forests: _Forests) -> Iterator[Probe]:
    """Converters spell a set as a chain of BRANCH_EQ, and runtimes fold one whose true sides are alike."""
    context = forests.context

    def chain(categories: Sequence[float], true_sides: Sequence[Tree]) -> list[Tree]:
        tree = forests.leaf()
        for category, if_true in zip(categories, true_sides, strict=False):
            tree = TreeBranch(0, float(category), if_true, tree, "BRANCH_EQ")
        return [tree]

    def copies(number: int, votes: Votes) -> list[Tree]:
        return [TreeLeaf(votes) for _ in range(number)]

    for name, categories in _CATEGORIES.items():
        trees = chain(categories, copies(len(categories), forests.votes()))
        yield forests.probe(f"chain,categories={name}", trees, _category_inputs(context, categories))
    categories = _CATEGORIES["small"]
    x = _category_inputs(context, categories)
    yield forests.probe("chain,between-categories", chain(categories, copies(4, forests.votes())), x / 2)
    yield forests.probe("chain,unlike-sides", chain(categories, [forests.leaf() for _ in categories]), x)
    *same, (target, _) = forests.votes()
    nearly_alike = [TreeLeaf([*same, (target, forests.weight())]) for _ in categories]
    yield forests.probe("chain,unlike-sides", chain(categories, nearly_alike), x)
    yield forests.probe("chain,shared-nodes", chain(categories, [forests.leaf()] * 4), x)
    yield forests.probe("chain,shared-nodes", chain(categories, forests.trees(1) * 4), x)


def _sets(forests: _Forests) -> Iterator[Probe]:
    context = forests.context

    def stump(members: Sequence[float], feature: int = 0, **settings: Any) -> TreeBranch:
        return TreeBranch(
            feature, 0.0, forests.leaf(), forests.leaf(), MODES[-1], members=members, **settings
        )

    for name, categories in _CATEGORIES.items():
        x = _category_inputs(context, categories)
        yield forests.probe(f"set,categories={name}", [stump(categories)], x)
    small = _CATEGORIES["small"]
    x = _category_inputs(context, small)
    yield forests.probe("set,between-categories", [stump(small)], x / 2)
    yield forests.probe("set,one-category", [stump(small[:1])], x)
    missing = _in_every_column(context, context.cast([np.nan, *small, 0]))
    yield forests.probe("set,nan", [stump(small), stump(small, 1, missing_is_true=True)], missing)
    many = [2.0 * number for number in range(1, _MANY_CATEGORIES)]
    yield forests.probe("set,many-categories", [stump(many)], _category_inputs(context, many[::200]))
    # The sets are listed in the order of their nodes, which need not be that of a walk through the tree.
    nested = replace(stump([1, 2, 3, 4]), if_true=stump([3, 9], 1), if_false=stump([2, 4, 5], 2))
    for order in (true_first, false_first):
        yield Probe("set,nested", [x], forests.spelled([nested, *forests.trees(1)], order))


def _votes(forests: _Forests) -> Iterator[Probe]:
    """The ways in which a classifier or a regressor may list its votes."""
    context = forests.context

    def tree_of(votes: Votes) -> Tree:
        return TreeBranch(0, 0.0, TreeLeaf(votes), forests.leaf())

    yield forests.probe("leaf-with-no-vote", [tree_of([]), *forests.trees(1)])
    yield forests.probe("repeated-votes", [tree_of([*forests.votes(), *forests.votes()])])
    probe = forests.probe("vote-order", forests.trees())
    of_votes = [name for name in probe.attributes if name.startswith(("target_", "class_"))]
    order = np.argsort(context.uniform(0, 1, len(probe.attributes[of_votes[0]])))
    shuffled = {name: [probe.attributes[name][at] for at in order] for name in of_votes}
    yield replace(probe, attributes={**probe.attributes, **shuffled})
    probe = forests.probe("tree-ids", forests.trees())
    of_trees = [name for name in probe.attributes if name.endswith("_treeids")]
    renumbered = {name: [(7, 2, 40)[tree] for tree in probe.attributes[name]] for name in of_trees}
    yield replace(probe, attributes={**probe.attributes, **renumbered})


def _base_values(forests: _Forests) -> list[float]:
    return [forests.weight() for _ in range(forests.targets)]


def _in_float64(forests: _Forests) -> Iterator[Probe]:
    """Thresholds that float32 cannot tell from their neighbours, where the node can hold them."""
    context = forests.context
    schema = schema_at(context.op, context.opset)
    assert schema is not None
    if context.dtype != dtypes.FLOAT64 or context.opset < 3:
        return
    x = _in_every_column(context, _near(context, THRESHOLDS + 0.1))
    attributes = forests.spelled(forests.trees())
    if "nodes_splits" in attributes:
        attributes["nodes_splits"] = attributes["nodes_splits"] + 0.1
    else:
        attributes["nodes_values"] = np.add(attributes["nodes_values"], 0.1)
        attributes["base_values"] = _base_values(forests)
        for name in list(attributes):
            if f"{name}_as_tensor" in schema.attributes:
                attributes[f"{name}_as_tensor"] = np.array(attributes.pop(name), np.float64)
    yield Probe("float64-thresholds", [x], attributes)


def _threaded(forests: _Forests, settings: Sequence[Attributes]) -> Iterator[Probe]:
    for number, rows, features in _THREADED:
        trees = forests.trees(number, features)
        probe = forests.probe(LARGE, trees, rounded_normal(forests.context, rows, features))
        merged = settings if number > 1 else settings[:1]  # one tree has no votes to merge
        for attributes in merged:
            yield replace(probe, attributes={**probe.attributes, **attributes})


def _aggregates(forests: _Forests) -> list[Attributes]:
    return [forests.choice("aggregate_function", name) for name in AGGREGATES]


def _of_any_forest(forests: _Forests) -> Iterator[Probe]:
    yield forests.probe("ordinary", forests.trees())
    if forests.context.main_opset:
        yield from _comparisons(forests)
    yield from _in_float64(forests)


def _of_regression(forests: _Forests) -> Iterator[Probe]:
    """What the regressor and TreeEnsemble share, for one number of targets."""
    if not forests.context.main_dtype:
        return
    yield from _transforms(forests)
    # All weights have one sign in turn, so that a maximum or a minimum which starts from 0 shows.
    for name, weights in product(AGGREGATES, ((-2.0, -0.1), (0.1, 2.0))):
        signed = replace(forests, weights=weights)
        attributes = forests.choice("aggregate_function", name)
        yield signed.probe(f"aggregate_function={name}", signed.trees(2 * _TREES), **attributes)
    if is_main_variant(forests.context):
        yield from _structures(forests)
        yield from _threaded(forests, _aggregates(forests))


def regressor(context: ProbeContext) -> Iterator[Probe]:
    yield from _of_any_forest(_Forests(context))
    for targets in (1, _SEVERAL):
        forests = _Forests(context, targets)
        yield from _of_regression(forests)
        for aggregate in _aggregates(forests):
            yield forests.probe(
                "base_values", forests.trees(), base_values=_base_values(forests), **aggregate
            )
        if is_main_variant(context):
            yield forests.probe("uneven-trees", _uneven_trees(forests))
            yield from _votes(forests)
            yield from _chains(forests)


def ensemble(context: ProbeContext) -> Iterator[Probe]:
    single = _EnsembleForests(context)
    yield from _of_any_forest(single)
    for targets in (1, _SEVERAL):
        yield from _of_regression(_EnsembleForests(context, targets))
    yield from _sets(single)
    if is_main_variant(context):
        yield from _chains(single)
        # Branches and leaves are numbered apart, so in some orders a branch and a leaf have one number.
        x = rounded_normal(context, ROWS, FEATURES)
        for tree, leaf_order in product(_uneven_trees(single), _ORDERS):
            attributes = by_position([tree], context.dtype, leaf_order=leaf_order)
            yield Probe("uneven-trees", [x], {"n_targets": 1, **attributes})


def _two_classes(context: ProbeContext) -> Iterator[Probe]:
    """The forms of a model of two classes: a score for each, or one that is a share or a logit."""
    both = _ClassForests(context, 2)
    shares = _ClassForests(context, 1, (0, 1 / _TREES))
    logits = _ClassForests(context, 1)
    positive = _ClassForests(context, 1, (0.3, 2))
    logistic: Attributes = {"post_transform": "LOGISTIC"}

    def stump(first: float, second: float) -> list[Tree]:
        """The two classes get these scores, or each other's."""
        return [TreeBranch(0, 0.0, TreeLeaf([(0, first), (1, second)]), TreeLeaf([(0, second), (1, first)]))]

    for scores in ((0.25, 0.75), (-1.5, 1.5), (-2.0, -0.5), (1.0, 3.0)):
        yield both.probe("two-scores", stump(*scores))
    yield both.probe("two-base-values", stump(-1.5, 1.5), base_values=[0.25, -0.5])
    yield from _transforms(both)
    yield shares.probe("one-share", shares.trees())
    yield logits.probe("one-logit", logits.trees(), **logistic)
    yield logits.probe("one-logit,base_values", logits.trees(), base_values=[0.75], **logistic)
    yield logits.probe("one-logit,leaf-only", [TreeLeaf([(0, -0.5)]), TreeLeaf([(0, 1.25)])], **logistic)
    yield positive.probe("one-logit,positive-weights", positive.trees(), **logistic)
    for hazard, labels in label_lists("classlabels_int64s", 2):
        attributes = by_id(shares.trees(), "class") | labels
        yield Probe(f"one-share,{hazard}", [rounded_normal(context, ROWS, FEATURES)], attributes)


def classifier(context: ProbeContext) -> Iterator[Probe]:
    forests = _ClassForests(context, _SEVERAL)
    yield from _of_any_forest(forests)
    yield forests.probe("base_values", forests.trees(), base_values=_base_values(forests))
    if not context.main_dtype:
        return
    yield from _transforms(forests)
    yield from _two_classes(context)
    x = rounded_normal(context, ROWS, FEATURES)
    for hazard, labels in label_lists("classlabels_int64s", _SEVERAL):
        yield Probe(hazard, [x], by_id(forests.trees(), "class") | labels)
    if not context.main_opset:
        return
    yield from _structures(forests)
    yield from _votes(forests)
    yield from _chains(forests)
    yield forests.probe("uneven-trees", _uneven_trees(forests))
    # Boosting gives each class trees of its own.
    boosted = [
        TreeBranch(at, 0.0, TreeLeaf([(at, -1.5 + at)]), TreeLeaf([(at, 0.75 - at)])) for at in range(3)
    ]
    yield forests.probe("tree-for-each-class", boosted)
    yield forests.probe(
        "class-with-no-vote", [*boosted[:2], TreeBranch(2, 0.0, TreeLeaf([]), forests.leaf())]
    )
    # Unlike a regressor's, a classifier's node ids need not start at 0 or rise.
    numberings = {
        "ids-run-on": count(),
        "ids-unordered": cycle([0, 6, 3, 1, 5, 2, 4]),
        "ids-with-gaps": count(0, 3),
    }
    for hazard, numbering in numberings.items():
        attributes = by_id(forests.trees(), "class", numbering=numbering)
        yield Probe(hazard, [x], {"classlabels_int64s": list(range(_SEVERAL)), **attributes})
    yield from _threaded(forests, [{}])
    yield from _threaded(_ClassForests(context, 1), [{"post_transform": "LOGISTIC", "base_values": [-0.5]}])
