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
MODES = (*COMPARISONS, "BRANCH_MEMBER")
AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")
MEMBER = MODES.index("BRANCH_MEMBER")
_SIDES = ("nodes_falsenodeids", "nodes_truenodeids")
# The number of features that each valid forest reads. It saves checking a large forest at every point.
_FEATURES_READ: WeakKeyDictionary[Node, int] = WeakKeyDictionary()


def _check_columns(c: Check, first: str, *others: str) -> None:
    """Demands lists that are not empty, and of one length."""
    required(c, first, *others)
    for name in others:
        sized(c, name, count(c, first), f"as {first} has")
    c.stop_if_broken()


def _check_node_columns(c: Check, *further: str) -> None:
    names = ["nodes_modes", "nodes_featureids", *_SIDES, *further]
    if count(c, "nodes_missing_value_tracks_true"):
        names.append("nodes_missing_value_tracks_true")
    _check_columns(c, *names)


def _check_below(c: Check, name: str, values: Array, ends: Array | int, why: str) -> None:
    """Demands values from 0 to below `ends`, and names the first that is not."""
    wrong = values[(values < 0) | (values >= ends)]
    if len(wrong):
        c.that(False, name, f"cannot hold {wrong[0]}, as {why}. They count from 0")


def _check_no_cycle(c: Check, children: Array, ended: Array) -> None:
    """Demands that every path ends. `children` has a row for each side, and `ended` marks the leaves."""
    while not ended.all():
        before = ended
        ended = ended | ended[children].all(axis=0)
        c.that((ended != before).any(), _SIDES[1], f"and {_SIDES[0]} form a cycle. End each path in a leaf")
        c.stop_if_broken()


def _check_forest_by_id(c: Check, votes: str, targets: int, noun: str) -> Array:
    """Checks a forest whose nodes go by tree and id, and gives the features that its branches read.

    `votes` begins the names of the votes' columns, and `noun` is what a message calls the targets.
    """
    _check_node_columns(c, "nodes_treeids", "nodes_nodeids", "nodes_values")
    _check_columns(c, *(f"{votes}_{name}" for name in ("treeids", "nodeids", "ids", "weights")))
    trees = c.get("nodes_treeids")
    modes = c.get("nodes_modes")
    known = (*COMPARISONS, "LEAF")
    if unknown := set(modes).difference(known):
        mode = min(unknown)
        c.that(False, "nodes_modes", f"cannot hold '{mode}'. {suggest(mode, known)}")
    place = {key: at for at, key in enumerate(zip(trees, c.get("nodes_nodeids"), strict=True))}
    c.that(len(place) == len(trees), "nodes_nodeids", "gives two nodes of a tree one id. Change one")
    _check_below(c, f"{votes}_ids", np.array(c.get(f"{votes}_ids")), targets, f"the {noun} number {targets}")
    c.stop_if_broken()

    def found(name: str, owners: Iterable[int], unread: Array) -> Array:
        """The position of each node that a column names. Only `unread` entries may name none."""
        keys = list(zip(owners, c.get(name), strict=True))
        places = np.array([place.get(key, -1) for key in keys])
        missing = np.flatnonzero((places < 0) & ~unread)
        if len(missing):
            tree, node = keys[missing[0]]
            c.that(False, name, f"names the node {node}, which the tree {tree} does not have")
        return places

    leaves = np.array([mode == "LEAF" for mode in modes])
    children = np.array([found(side, trees, leaves) for side in _SIDES])
    found(f"{votes}_nodeids", c.get(f"{votes}_treeids"), unread=np.array(False))
    c.stop_if_broken()
    _check_no_cycle(c, children, leaves)
    return np.asarray(np.array(c.get("nodes_featureids"))[~leaves])


def _check_forest_by_position(c: Check, targets: int) -> Array:
    """Checks a forest whose nodes go by position, and gives the features that its branches read."""
    _check_node_columns(c, "nodes_splits", "nodes_trueleafs", "nodes_falseleafs")
    _check_columns(c, "leaf_targetids", "leaf_weights")
    required(c, "tree_roots")
    modes = c.get("nodes_modes").ravel()
    leaves = count(c, "leaf_weights")
    _check_below(c, "nodes_modes", modes, MEMBER + 1, f"the modes number {MEMBER + 1}")
    _check_below(c, "tree_roots", np.array(c.get("tree_roots")), len(modes), f"the nodes number {len(modes)}")
    _check_below(
        c, "leaf_targetids", np.array(c.get("leaf_targetids")), targets, f"the targets number {targets}"
    )
    children = np.array([c.get(side) for side in _SIDES])
    to_leaf = np.array([c.get("nodes_falseleafs"), c.get("nodes_trueleafs")], bool)
    why = f"the nodes number {len(modes)} and the leaves {leaves}"
    for side, positions, ends in zip(_SIDES, children, np.where(to_leaf, leaves, len(modes)), strict=True):
        _check_below(c, side, positions, ends, why)
    if members := int((modes == MEMBER).sum()):
        values = np.ravel(c.get("membership_values", ()))
        # NaN ends a set, and the last set counts with or without it.
        sets = int(np.isnan(values[:-1]).sum()) + 1 if values.size else 0
        wanted = f"{counted(members, 'set')}, one for each node of mode {MEMBER}, each ended by NaN"
        c.needs(sets >= members, "membership_values", wanted, sets)
    c.stop_if_broken()
    # One more node stands for all the leaves.
    children = np.pad(np.where(to_leaf, len(modes), children), ((0, 0), (0, 1)))
    _check_no_cycle(c, children, np.arange(len(modes) + 1) == len(modes))
    return np.array(c.get("nodes_featureids"))


def _checked_row_count(c: Check, check_forest: Callable[[], Array]) -> int:
    """The number of rows in X. Checks the forest, unless it is known to be valid for X's features."""
    rows, features = table(c)
    with c.tolerating():  # ONNX's inference refuses a vector, and ONNX Runtime's kernel takes it for one row
        c.rank(0, 2, why="as [rows, features]")
    needed = _FEATURES_READ.get(c.call.node)
    if needed is None or needed > features:
        read = check_forest()
        _check_below(c, "nodes_featureids", read, features, f"X has {counted(features, 'feature')}")
        c.stop_if_broken()
        _FEATURES_READ[c.call.node] = int(read.max(initial=-1)) + 1
    return rows


def _target_count(c: Check) -> int:
    c.that(c.has("n_targets"), "n_targets", "is missing. Add it")
    c.at_least("n_targets", 1)
    c.stop_if_broken()
    return int(c.get("n_targets"))


def regressor(c: Check) -> Shapes:
    targets = _target_count(c)
    if count(c, "base_values"):
        sized(c, "base_values", targets, "one for each target")
    return [(_checked_row_count(c, lambda: _check_forest_by_id(c, "target", targets, "targets")), targets)]


def classifier(c: Check) -> Shapes:
    labels = classes(c)
    # Converters write one base value for a binary model, and for one that starts from zero.
    if count(c, "base_values") > 1:
        sized(c, "base_values", labels, "one for each class")
    rows = _checked_row_count(c, lambda: _check_forest_by_id(c, "class", labels, "classes"))
    return [(rows,), (rows, labels)]


def ensemble(c: Check) -> Shapes:
    c.one_of("aggregate_function", *range(4))
    c.one_of("post_transform", *range(5))
    targets = _target_count(c)
    return [(_checked_row_count(c, lambda: _check_forest_by_position(c, targets)), targets)]
