"""Whether users can meet a finding whose call ran behind Identity nodes."""

from ovcheck.engine.trial import Trial
from ovcheck.plan.points import Block
from ovcheck.runtimes.worker.adapter import Declined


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
