"""What one target has shown of one variant, in one kind of session, kept for making its findings."""

from dataclasses import dataclass, field

from ovcheck.engine.counts import FindingKey, RunCounts
from ovcheck.engine.findings.samples import SampleStore
from ovcheck.plan.variant import Experiment


@dataclass
class Evidence:
    counts: RunCounts = field(default_factory=RunCounts)
    samples: SampleStore = field(default_factory=SampleStore)
    # The experiment that first showed each finding, and the run's number for its first point.
    origins: dict[FindingKey, tuple[Experiment, int]] = field(default_factory=dict)
    probes: set[str] = field(default_factory=set)  # those that ran

    def credit(self, experiment: Experiment, offset: int) -> None:
        """Makes the experiment the origin of each new finding. Call it after adding its counts."""
        self.probes.add(experiment.probe)
        for key in self.counts.failing:
            self.origins.setdefault(key, (experiment, offset))
