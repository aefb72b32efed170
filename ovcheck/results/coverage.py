"""What a fuzz run covered, and which share of the work a shard or a merged command did."""

from ovcheck.results.kinds import target_label
from ovcheck.results.record import Record

# ONNX Runtime logs these passes on the CPU provider, but they need another provider or a session option.
IDLE_PASSES = frozenset(
    [
        *("BiasDropoutFusion", "BiasSoftmaxFusion", "GroupQueryAttentionFusion", "MatMulActivationFusion"),
        *("FreeDimensionOverrideTransformer", "MemcpyTransformer"),
    ]
)


class FuzzedTarget(Record, frozen=True):
    """How many graphs came to each end on one target."""

    provider: str
    env: str
    ran: int  # the provider took at least one node
    judged: int
    failed: int
    avoided: int  # left out or left unjudged, as they hold a fault that was found already
    unconfirmed: int  # they failed, but not again in a fresh process
    left_to_cpu: int  # they failed, and so does the CPU provider, which had a part in the run
    rewritten: float | None  # the share of graphs that ONNX Runtime's optimizer changed; None without it
    graphs: int | None = None  # that were made for it; None in a report in which all targets had the same
    passes: dict[str, int] = {}  # for the CPU provider: how many graphs fired each of its optimizer's passes

    @property
    def target(self) -> str:
        return target_label(self.provider, self.env)

    @property
    def missed_passes(self) -> list[str]:
        """The passes that can fire, and that no graph did."""
        return [name for name, graphs in self.passes.items() if not graphs and name not in IDLE_PASSES]


class PassedOverFile(Record, frozen=True):
    """A file in a folder of `--from` that gave no window."""

    file: str
    reason: str


class CutModels(Record, frozen=True):
    """What `--from` gave."""

    models: int  # that gave a window
    windows: int  # alike ones count once
    passed_over: list[PassedOverFile] = []


class Fuzzing(Record, frozen=True):
    """What `ovcheck fuzz` covered."""

    seed: int
    graphs: int  # of the target that got furthest
    judged: int  # on at least one target
    operators: list[str]  # in those graphs
    pairs: int  # of an operator and one that reads its result
    targets: list[FuzzedTarget]
    from_models: CutModels | None = None

    def graphs_on(self, target: FuzzedTarget) -> int:
        return self.graphs if target.graphs is None else target.graphs


class Shard(Record, frozen=True):
    """Which share of a scan or a fuzz run a report holds, and what is needed to merge it with the others."""

    number: int  # from 1
    count: int
    plan: str  # a digest of the whole run's work, which all its shards have
    arguments: list[str] = []  # of the whole run
    named_providers: list[str] = []  # each must run something in some shard
    errors: list[str] = []  # those of the report's errors that no other shard can make up for
    operators: dict[str, int] = {}  # for a scan: the shard of each operator, in the order of the whole scan
    pairs: list[tuple[str, str]] = []  # for a fuzz run: those that `Fuzzing.pairs` counts
    counts: dict[str, dict[str, int]] = {}  # for a fuzz run: what was counted of the graphs, by target
    min_coverage: float = 0.0  # for a fuzz run


class CommandRuns(Record, frozen=True):
    """What one command gave to a report that was merged from several."""

    command: str
    arguments: list[str]
    runs: list[int]  # positions in the report's runs
    cases: list[str] = []
    excluded: list[str] = []
    fuzzing: Fuzzing | None = None
