"""Whether users can meet a finding whose call ran behind Identity nodes."""

from ovcheck.engine.trial import Trial
from ovcheck.plan.points import Block
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.worker.adapter import Declined
from ovcheck.runtimes.worker.ort_passes import REMOVES_IDENTITY


def default_session_declines(trial: Trial, block: Block) -> bool:
    """Whether a default session is known to give the provider no node of the bare model.

    This only asks the provider, which costs far less than a session.
    """
    if not trial.runner.packs:  # then its answers are not known to be right
        return False
    settings = trial.target.default_session._replace(threads=1)  # more would spin, and decide nothing here
    try:
        trial.runner.uptake(block.model(as_written=True).SerializeToString(), settings)
    except Declined:
        return True
    return False


def as_in_a_larger_graph(trial: Trial) -> Calls:
    """Calls with a default session's optimizer, which keeps the Identity nodes as it would keep others."""
    return Calls(trial.target.default_session._replace(threads=1, disabled_passes=(REMOVES_IDENTITY,)))
