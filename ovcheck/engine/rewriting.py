"""Runs a request on a tool that rewrites models: the tool gives a model, and the reference its outputs."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx

from ovcheck.engine.rewritten_model import BrokenRewrite, Rewrite
from ovcheck.ir.weights import Folder, external_size, self_contained
from ovcheck.numerics import Array
from ovcheck.numerics.stacks import take_points
from ovcheck.operators.operator import NoReference
from ovcheck.reference.node import NotBatchable
from ovcheck.results.kinds import FindingKind
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Failure, Reply, Request, ResultSlice, Runner
from ovcheck.runtimes.worker.adapter import Declined, Refusal
from ovcheck.runtimes.worker.session_settings import SessionSettings


def run_rewritten(runner: Runner, request: Request) -> Reply:
    """The outputs of the rewritten model by the reference, so that no runtime has a part in them.

    Points that the reference cannot settle are left out. Raises Declined if that is all of them.
    """
    rewriter = runner.target.runtime.rewriter
    assert rewriter is not None
    given = _with_weights(request)
    # A tool has no threads and no later calls, so only the passes tell two requests apart.
    settings = SessionSettings(disabled_passes=request.calls.settings.disabled_passes)
    calls = Calls(settings, retry=request.calls.retry)
    ((_, result),) = runner.run(Request(given, {}, count=1, calls=calls)).slices
    points = np.arange(request.count)
    rewrite = Rewrite(given, b"" if isinstance(result, Failure) else result[0].tobytes(), rewriter)
    if isinstance(result, Failure):
        if rewrite.prior_objection:
            raise Declined(Refusal.NOT_REWRITTEN, f"onnx's checker refuses it too: {rewrite.prior_objection}")
        return Reply([ResultSlice(points, result)])
    slices = list(_evaluated(rewrite, request, points))
    if request.calls.repeats:  # a later call's outputs follow the first's
        slices = [_twice(part) for part in slices]
    return Reply(slices, opened=True)


def _with_weights(request: Request) -> bytes:
    """The request's model, with no weight left in a file. Raises Declined."""
    if request.files is None or not request.files.folder:
        return request.model
    model = self_contained(onnx.ModelProto.FromString(request.model), Folder(Path(request.files.folder)))
    if external_size(model):
        raise Declined(Refusal.NOT_REWRITTEN, "ovcheck gives a tool no model of over 2 GiB")
    return bytes(model.SerializeToString())


def _evaluated(rewrite: Rewrite, request: Request, points: Array) -> Iterator[ResultSlice]:
    """The points' results: all together if they have the same fate, and else one by one."""
    try:
        rewrite.check(request.feeds)
        yield from _at_points(rewrite, request, points)
    except BrokenRewrite as error:
        yield ResultSlice(points, _failure(error))
    except NoReference as error:
        raise Declined(Refusal.REWRITE_UNJUDGED, str(error)) from error


def _at_points(rewrite: Rewrite, request: Request, points: Array) -> list[ResultSlice]:
    try:
        return [ResultSlice(points, rewrite.outputs(request.feeds, len(points)))]
    except (NotBatchable, NoReference, BrokenRewrite):
        if len(points) == 1:
            raise
    slices = []
    unsettled = None
    for point in points:
        only = points[point : point + 1]
        try:
            slices.append(ResultSlice(only, rewrite.outputs(take_points(request.feeds, only), 1)))
        except BrokenRewrite as error:
            slices.append(ResultSlice(only, _failure(error)))
        except NoReference as error:
            unsettled = error
    if unsettled and not slices:
        raise unsettled
    return slices


def _failure(error: BrokenRewrite) -> Failure:
    return Failure(FindingKind.ERROR, str(error), broken_model=True)


def _twice(part: ResultSlice) -> ResultSlice:
    if isinstance(part.result, Failure):
        return part
    return ResultSlice(part.positions, [*part.result, *part.result])
