"""Seeded decision trees, and the two ways in which a node's attributes spell them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ovcheck.numerics import DType
from ovcheck.operators.constraints.trees import MODES
from ovcheck.operators.ml.probe_parts import Attributes
from ovcheck.operators.probe import ProbeContext

Votes = list[tuple[int, float]]  # each a target or a class, and a weight

THRESHOLDS = np.arange(-3, 4) / 2  # every float dtype holds them, and an integer lies on or between them


@dataclass(frozen=True, eq=False)
class TreeLeaf:
    votes: Votes


@dataclass(frozen=True, eq=False)
class TreeBranch:
    feature: int
    threshold: float
    if_true: "Tree"
    if_false: "Tree"
    mode: str = MODES[0]
    missing_is_true: bool = False
    members: Sequence[float] = ()


Tree = TreeLeaf | TreeBranch
Order = Callable[[Tree], list[Tree]]  # gives a tree's nodes, with the root first


def true_first(tree: Tree) -> list[Tree]:
    """Depth first, as scikit-learn lists a tree. A node with two parents comes once."""
    if isinstance(tree, TreeLeaf):
        return [tree]
    return list(dict.fromkeys([tree, *true_first(tree.if_true), *true_first(tree.if_false)]))


def false_first(tree: Tree) -> list[Tree]:
    if isinstance(tree, TreeLeaf):
        return [tree]
    return list(dict.fromkeys([tree, *false_first(tree.if_false), *false_first(tree.if_true)]))


def by_level(tree: Tree) -> list[Tree]:
    """Breadth first, as XGBoost lists a tree."""
    nodes = [tree]
    for node in nodes:
        if isinstance(node, TreeBranch):
            nodes += [child for child in (node.if_true, node.if_false) if child not in nodes]
    return nodes


def children_first(tree: Tree) -> list[Tree]:
    root, *others = true_first(tree)
    return [root, *reversed(others)]


def whole_number(context: ProbeContext, below: int) -> int:
    return int(context.uniform(0, below, 1)[0])


def full_tree(
    context: ProbeContext, depth: int, features: int, votes: Callable[[], Votes], **settings: Any
) -> Tree:
    """A tree whose leaves all lie at that depth. The `settings` are those of every branch."""
    if not depth:
        return TreeLeaf(votes())
    if_true = full_tree(context, depth - 1, features, votes, **settings)
    if_false = full_tree(context, depth - 1, features, votes, **settings)
    threshold = float(THRESHOLDS[whole_number(context, len(THRESHOLDS))])
    return TreeBranch(whole_number(context, features), threshold, if_true, if_false, **settings)


def _branches(nodes: Sequence[Tree]) -> list[TreeBranch]:
    return [node for node in nodes if isinstance(node, TreeBranch)]


def _with_missing(attributes: Attributes, flags: Sequence[bool]) -> Attributes:
    if any(flags):
        attributes["nodes_missing_value_tracks_true"] = list(map(int, flags))
    return attributes


def by_id(
    trees: Sequence[Tree], votes: str, order: Order = true_first, numbering: Iterator[int] | None = None
) -> Attributes:
    """The attributes of a classifier or a regressor. `votes` starts the names of the leaves' attributes.

    `numbering` gives the nodes' ids. Without it, they count from 0 in each tree.
    """
    node_rows = []
    vote_rows = []
    for number, tree in enumerate(trees):
        ids = {node: next(numbering) if numbering else at for at, node in enumerate(order(tree))}
        for node, node_id in ids.items():
            if isinstance(node, TreeLeaf):
                node_rows.append((number, node_id, "LEAF", 0, 0.0, 0, 0, False))
                vote_rows += [(number, node_id, target, weight) for target, weight in node.votes]
            else:
                test = node.mode, node.feature, node.threshold
                children = ids[node.if_true], ids[node.if_false]
                node_rows.append((number, node_id, *test, *children, node.missing_is_true))
    *node_columns, missing = map(list, zip(*node_rows, strict=True))
    of_nodes = "treeids", "nodeids", "modes", "featureids", "values", "truenodeids", "falsenodeids"
    of_votes = "treeids", "nodeids", "ids", "weights"
    attributes = {f"nodes_{name}": column for name, column in zip(of_nodes, node_columns, strict=True)}
    for name, column in zip(of_votes, zip(*vote_rows, strict=True), strict=True):
        attributes[f"{votes}_{name}"] = list(column)
    return _with_missing(attributes, missing)


def by_position(
    trees: Sequence[Tree], dtype: DType, order: Order = true_first, leaf_order: Order | None = None
) -> Attributes:
    """The attributes of a TreeEnsemble, in which each leaf has one vote."""
    # The spec writes a lone leaf as a branch that has it on both sides.
    roots = [TreeBranch(0, 0.0, tree, tree) if isinstance(tree, TreeLeaf) else tree for tree in trees]
    branches = [node for root in roots for node in _branches(order(root))]
    leaves = [node for root in roots for node in (leaf_order or order)(root) if isinstance(node, TreeLeaf)]
    place: dict[Tree, int] = {node: at for at, node in enumerate(branches)}
    place |= {node: at for at, node in enumerate(leaves)}
    attributes: Attributes = {
        "tree_roots": [place[root] for root in roots],
        "nodes_modes": np.array([MODES.index(node.mode) for node in branches], np.uint8),
        "nodes_featureids": [node.feature for node in branches],
        "nodes_splits": np.array([node.threshold for node in branches], dtype),
        "nodes_truenodeids": [place[node.if_true] for node in branches],
        "nodes_trueleafs": [int(isinstance(node.if_true, TreeLeaf)) for node in branches],
        "nodes_falsenodeids": [place[node.if_false] for node in branches],
        "nodes_falseleafs": [int(isinstance(node.if_false, TreeLeaf)) for node in branches],
        "leaf_targetids": [target for leaf in leaves for target, _ in leaf.votes],
        "leaf_weights": np.array([weight for leaf in leaves for _, weight in leaf.votes], dtype),
    }
    if sets := [[*node.members, np.nan] for node in branches if node.members]:
        attributes["membership_values"] = np.concatenate(sets).astype(dtype)
    return _with_missing(attributes, [node.missing_is_true for node in branches])
