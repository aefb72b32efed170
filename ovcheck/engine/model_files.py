"""Sends a provider a model whose weights are in files."""

from dataclasses import replace
from pathlib import Path

import onnx

from ovcheck.ir.graph import Graph
from ovcheck.ir.weights import Folder, external_size, self_contained
from ovcheck.plan.points import Block
from ovcheck.results.kinds import FindingKind
from ovcheck.runtimes.client import Failure, ModelFiles, Reply, Request, Runner
from ovcheck.runtimes.worker.adapter import Declined, Refusal


def model_files(block: Block, model: bytes, *, as_deployed: bool) -> ModelFiles | None:
    """The files that a runner reads for the model, or None if the model's bytes are all that it needs.

    With `as_deployed`, the runner loads the user's own file, if that is the model of the block.
    """
    path = _own_file(block) if as_deployed else ""
    folder = block.folder
    if folder and (size := external_size(onnx.ModelProto.FromString(model))):
        return ModelFiles(str(folder.path), size, path)
    return ModelFiles(folder="", size=0, path=path) if path else None


def _own_file(block: Block) -> str:
    """The path of the user's file, if a runtime can load it in the place of the block's model."""
    path = block.subject.path if isinstance(block.subject, Graph) else None
    # Runtimes choose a reader by the suffix, and take only names that are text.
    usable = path and not block.constants and path.suffix == ".onnx" and str(path).isprintable()
    return str(path) if usable else ""


def run_request(runner: Runner, request: Request) -> Reply:
    """Runs the request, or raises Declined.

    A failure may come from our leaving the weights in files. So a request that fails with a message not
    seen before runs again with the weights inside the model.
    """
    if runner.target.runtime.rewriter:
        from ovcheck.engine.rewriting import run_rewritten  # most runs check no rewriter

        return run_rewritten(runner, request)
    if request.files is None or request.files.path:
        return runner.run(request)
    result = _reply_or_declined(runner, request)
    if (message := _failure_message(result)) is not None and message not in runner.own_failures:
        model = self_contained(onnx.ModelProto.FromString(request.model), Folder(Path(request.files.folder)))
        if not external_size(model):
            result = _reply_or_declined(runner, replace(request, model=model.SerializeToString(), files=None))
        if _failure_message(result) == message:
            runner.own_failures.add(message)
    if isinstance(result, Declined):
        raise result
    return result


def _reply_or_declined(runner: Runner, request: Request) -> Reply | Declined:
    try:
        return runner.run(request)
    except Declined as declined:
        return declined


def _failure_message(result: Reply | Declined) -> str | None:
    """The message of a failure that the files might have caused, if there is one."""
    if isinstance(result, Declined):
        return str(result) if result.refusal is Refusal.CANNOT_LOAD else None
    failures = (part.result for part in result.slices if isinstance(part.result, Failure))
    return next((item.message for item in failures if item.kind is not FindingKind.TIMEOUT), None)
