"""A known-good model that tells a broken provider from a declined operator: both raise the same error."""

import contextlib
from dataclasses import replace

import numpy as np

from ovcheck.errors import InputError
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Failure, Request, Runner
from ovcheck.runtimes.messages import first_logged_error
from ovcheck.runtimes.process import STARTUP_SECONDS
from ovcheck.runtimes.session_options import spelled
from ovcheck.runtimes.worker.adapter import Broken, Declined, Uptake
from ovcheck.text import listed

# Four nodes, as some versions decline smaller graphs.
TEXT = """<ir_version: 7, opset_import: ["" : 13]>
canary (float[2] x) => (float[2] y) { a = Neg(x) b = Relu(a) c = Neg(b) y = Abs(c) }"""
# TEXT, serialized, so that the canary can run while onnx is still being imported.
MODEL = bytes.fromhex(
    "08073a670a0d0a017812016122034e65673a000a0e0a0161120162220452656c753a000a0d0a016212016322034e65673a00"
    "0a0d0a016312017922034162733a00120663616e6172795a0f0a0178120a0a08080112040a020802620f0a0179120a0a0808"
    "0112040a02080242040a00100d"
)
_FEEDS = {"x": np.array([[-2, 3]], np.float32)}
_FIX = "Check any --provider-option, then reinstall the runtime with pip install --force-reinstall."


def can_pack(runner: Runner) -> bool:
    """Whether many small models may run as one on this runner. The answer is kept on the runner.

    Packing needs a provider that tells what it would take alone, and not every version does.
    """
    if runner.packs is None and runner.target.runtime.packs and not runner.target.options:
        runner.packs = False
        with contextlib.suppress(Declined):
            request = Request(MODEL, _FEEDS, count=1, calls=Calls(fresh=True))
            runner.packs = runner.uptake(MODEL) is Uptake.WHOLE and runner.run(request).opened
        if not runner.packs:
            runner.discard()  # the question may have left a setting behind
    return bool(runner.packs)


def run_canary(runner: Runner) -> None:
    """Starts the runner, and checks its result for the known-good model.

    Raises Absent or Broken, or InputError if the user's library or session options are at fault.
    """
    try:
        runner.start()
    except Broken as error:
        _blame_libraries(runner, str(error))
        raise
    usual_timeout = runner.timeout
    runner.timeout = STARTUP_SECONDS
    try:
        reply = runner.run(Request(MODEL, _FEEDS, count=1))
    except Declined as error:
        cause = first_logged_error(runner.log_tail()) or str(error) or "the provider does not take it"
        _blame_libraries(runner, cause)
        options = "".join(f" with {key}={value}" for key, value in runner.target.options.items())
        raise Broken(f"it cannot run a trivial model{options}: {cause.rstrip('.')}. {_FIX}") from error
    finally:
        runner.timeout = usual_timeout
    result = reply.slices[0].result
    if isinstance(result, Failure):
        _blame_libraries(runner, result.message)
        raise Broken(f"it fails on a trivial model: {result.message}. {_FIX}")
    if runner.target.runtime.rewriter:  # it gives a model, and no numbers
        return
    if result[0].tolist() != [[2, 0]]:
        raise Broken(f"it gets a trivial model wrong. {_FIX}")
    if runner.target.default_session.options:
        _try_session_options(runner)


def _blame_libraries(runner: Runner, cause: str) -> None:
    """Raises InputError if the target that has just failed works without its custom operators."""
    target = runner.target
    if not target.custom_ops:
        return
    plain = Runner(replace(target, custom_ops=()), runner.timeout)
    try:
        run_canary(plain)
    finally:
        plain.stop()
    raise InputError(
        f"{target.label} fails with the custom operators of {listed(target.custom_ops)}: "
        f"{cause.rstrip('.')}. Give --custom-ops a library that was built for this release of ONNX Runtime."
    )


def _try_session_options(runner: Runner) -> None:
    """Raises InputError if no session opens with them. Each model would else seem to show a fault."""
    settings = runner.target.isolated_session
    try:
        failure = runner.run(Request(MODEL, _FEEDS, count=1, calls=Calls(settings))).slices[0].result
    except Declined as declined:
        cause = str(declined) or "the provider does not take it"
    else:
        if not isinstance(failure, Failure):
            return
        cause = failure.message
    options = " ".join(spelled(dict(settings.options)))
    raise InputError(
        f"{runner.target.label} cannot run a trivial model with {options}: {cause.rstrip('.')}. "
        "Check each --session-option."
    )
