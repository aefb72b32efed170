"""Tree ensembles, whose attributes are the columns of a table of nodes and of a table of votes."""

from collections.abc import Callable, Iterable
from weakref import WeakKeyDictionary

import numpy as np

from ovcheck.errors import suggest
from ovcheck.ir.node import Node
from ovcheck.numerics import Array
from ovcheck.operators.constraints.check import Check, Shapes
from ovcheck.operators.constraints.ml import classes, count, required, sized, table
from ovcheck.text import counted

# In the order of TreeEnsemble's numbers for them.
COMPARISONS = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ")
_MEMBER = len(COMPARISONS)
_SIDES = ("nodes_falsenodeids", "nodes_truenodeids")
# A forest is large, and is checked for every point.
_FEATURES_READ: WeakKeyDictionary[Node, int] = WeakKeyDictionary()


def _columns(c: Check, first: str, *others: str) -> None:
    required(c, first, *others)
    for name in others:
        sized(c, name, count(c, first), f"as {first} has")
    c.stop_if_broken()


def _node_columns(c: Check, *own: str) -> None:
    missing = ["nodes_missing_value_tracks_true"] * bool(count(c, "nodes_missing_value_tracks_true"))
    _columns(c, "nodes_modes", "nodes_featureids", *_SIDES, *own, *missing)


def _below(c: Check, name: str, values: Array, ends: Array | int, why: str) -> None:
    for value in values[(values < 0) | (values >= ends)][:1]:
        c.that(False, name, f"cannot hold {value}, as {why}. They count from 0")


def _without_cycle(c: Check, children: Array, ended: Array) -> None:
    """`children` has a row for each side, and `ended` marks the nodes that lead nowhere."""
    while not ended.all():
        before, ended = ended, ended | ended[children].all(axis=0)
        c.that((ended != before).any(), _SIDES[1], f"and {_SIDES[0]} form a cycle. End each path in a leaf")
        c.stop_if_broken()


def _listed(c: Check, votes: str, targets: int, noun: str) -> Array:
    """Gives the features that the branches read."""
    _node_columns(c, "nodes_treeids", "nodes_nodeids", "nodes_values")
    _columns(c, *(f"{votes}_{name}" for name in ("treeids", "nodeids", "ids", "weights")))
    trees, modes, known = c.get("nodes_treeids"), c.get("nodes_modes"), (*COMPARISONS, "LEAF")
    for mode in sorted(set(modes).difference(known))[:1]:
        c.that(False, "nodes_modes", f"cannot hold '{mode}'. {suggest(mode, known)}")
    place = {key: at for at, key in enumerate(zip(trees, c.get("nodes_nodeids"), strict=True))}
    c.that(len(place) == len(trees), "nodes_nodeids", "gives two nodes of a tree one id. Change one")
    _below(c, f"{votes}_ids", np.array(c.get(f"{votes}_ids")), targets, f"the {noun} number {targets}")
    c.stop_if_broken()

    def found(name: str, owners: Iterable[int], unread: Array) -> Array:
        keys = list(zip(owners, c.get(name), strict=True))
        places = np.array([place.get(key, -1) for key in keys])
        for at in np.flatnonzero((places < 0) & ~unread)[:1]:
            c.that(False, name, f"names the node {keys[at][1]}, which the tree {keys[at][0]} does not have")
        return places

    leaves = np.array([mode == "LEAF" for mode in modes])
    children = np.array([found(side, trees, leaves) for side in _SIDES])
    found(f"{votes}_nodeids", c.get(f"{votes}_treeids"), np.array(False))
    c.stop_if_broken()
    _without_cycle(c, children, leaves)
    return np.asarray(np.array(c.get("nodes_featureids"))[~leaves])


def _indexed(c: Check, targets: int) -> Array:
    """Gives the features that the branches read."""
    _node_columns(c, "nodes_splits", "nodes_trueleafs", "nodes_falseleafs")
    _columns(c, "leaf_targetids", "leaf_weights")
    required(c, "tree_roots")
    modes, leaves = c.get("nodes_modes").ravel(), count(c, "leaf_weights")
    _below(c, "nodes_modes", modes, _MEMBER + 1, f"the modes number {_MEMBER + 1}")
    _below(c, "tree_roots", np.array(c.get("tree_roots")), len(modes), f"the nodes number {len(modes)}")
    _below(c, "leaf_targetids", np.array(c.get("leaf_targetids")), targets, f"the targets number {targets}")
    children = np.array([c.get(side) for side in _SIDES])
    to_leaf = np.array([c.get("nodes_falseleafs"), c.get("nodes_trueleafs")], bool)
    why = f"the nodes number {len(modes)} and the leaves {leaves}"
    for side, own, ends in zip(_SIDES, children, np.where(to_leaf, leaves, len(modes)), strict=True):
        _below(c, side, own, ends, why)
    if members := int((modes == _MEMBER).sum()):
        values = np.ravel(c.get("membership_values", ()))
        sets = int(np.isnan(values[:-1]).sum()) + bool(values.size)
        wanted = f"{counted(members, 'set')}, one for each node of mode {_MEMBER}, each ended by NaN"
        c.needs(sets >= members, "membership_values", wanted, sets)
    c.stop_if_broken()
    # One more node stands for all the leaves.
    children = np.pad(np.where(to_leaf, len(modes), children), ((0, 0), (0, 1)))
    _without_cycle(c, children, np.arange(len(modes) + 1) == len(modes))
    return np.array(c.get("nodes_featureids"))


def _rows(c: Check, forest: Callable[[], Array]) -> int:
    (rows, features), node = table(c), c.call.node
    if _FEATURES_READ.get(node, features + 1) > features:
        read = forest()
        _below(c, "nodes_featureids", read, features, f"X has {counted(features, 'feature')}")
        c.stop_if_broken()
        _FEATURES_READ[node] = int(read.max(initial=-1)) + 1
    return rows


def _targets(c: Check) -> int:
    c.that(c.has("n_targets"), "n_targets", "is missing. Add it")
    c.at_least("n_targets", 1)
    c.stop_if_broken()
    return int(c.get("n_targets"))


def regressor(c: Check) -> Shapes:
    targets = _targets(c)
    if count(c, "base_values"):
        sized(c, "base_values", targets, "one for each target")
    return [(_rows(c, lambda: _listed(c, "target", targets, "targets")), targets)]


def classifier(c: Check) -> Shapes:
    """Converters write one base value for a binary model, and for one that starts from zero."""
    labels = classes(c)
    if count(c, "base_values") > 1:
        sized(c, "base_values", labels, "one for each class")
    rows = _rows(c, lambda: _listed(c, "class", labels, "classes"))
    return [(rows,), (rows, labels)]


def ensemble(c: Check) -> Shapes:
    c.one_of("aggregate_function", *range(4))
    c.one_of("post_transform", *range(5))
    targets = _targets(c)
    return [(_rows(c, lambda: _indexed(c, targets)), targets)]
