"""Loads and evaluates the second model. If it breaks the spec and the original does not, it is a finding."""

from collections.abc import Collection
from pathlib import Path

import onnx

from ovcheck.comparison.trace import ComparedTrace, NoResult, Typed
from ovcheck.errors import InputError, SourceLocation
from ovcheck.ir.graph import Graph
from ovcheck.ir.load import as_graph
from ovcheck.ir.node import Node
from ovcheck.ir.weights import Folder
from ovcheck.operators.validity import Invalid
from ovcheck.reference.trace import StoppedAtNode


class BrokenModel(Exception):
    """The second model breaks the spec, so no runtime need run it."""

    def __init__(self, why: str, node: Node | None = None) -> None:
        super().__init__(why)
        self.node = node


def second_graph(model: onnx.ModelProto, path: Path, folder: Folder | None) -> Graph:
    """The second model as a checked graph. Raises BrokenModel."""
    try:
        return as_graph(model, SourceLocation(str(path)), folder)
    except InputError as error:
        raise BrokenModel(str(error.mistakes[0]).removeprefix(f"{path}: ").rstrip(".")) from error


def fill_second(
    trace: ComparedTrace, typed: Typed, excused: Collection[str], *, only_outputs: bool = False
) -> None:
    """Evaluates the second model. Raises BrokenModel where it breaks the spec, and else StoppedAtNode.

    `excused` are the operators whose types the original has wrong too.
    """
    stopped = None
    try:
        trace.fill(typed, only_outputs=only_outputs)
    except StoppedAtNode as stop:
        stopped = stop
    # A wrong type comes first, because it may be why a later node could not run.
    for node, mistake in typed.mistakes.items():
        if node.op not in excused:
            raise _broken_model_error(node, mistake)
    if stopped is None:
        return
    reason = stopped.reason
    if isinstance(reason, NoResult) or (isinstance(reason, Invalid) and not reason.too_large):
        raise _broken_model_error(stopped.node, reason)
    raise stopped


def _broken_model_error(node: Node, mistake: Exception) -> BrokenModel:
    return BrokenModel(f"in the node '{node.proto.name}', {mistake}", node)
