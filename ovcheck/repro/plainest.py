"""The runtime and the call with which a script shows a finding to the project that is at fault."""

from ovcheck.results.counterexample import Counterexample
from ovcheck.results.report import Run
from ovcheck.runtimes.registry import Runtime, runtime


def runtime_of(run: Run, call: Counterexample | None) -> Runtime:
    """The runtime that made the call."""
    return runtime("cpu" if call and call.on_cpu else run.provider)


def without_optimizer(call: Counterexample) -> Counterexample:
    """The call of the rewritten graph, if the optimizer only exposes the fault. Else the call as it is."""
    if call.rewritten is None:
        return call
    return call._replace(model=call.rewritten.model, optimizer="off")
