"""What a report has to say, as codes with details. render/remarks.py has the sentence of each."""

from enum import Enum, auto
from typing import Any


class Reason(Enum):
    """Why something was not judged."""

    NO_PROBE = auto()
    NO_SUCH_DTYPE = auto()
    CASE_DOES_NOT_FIT = auto()
    BROKEN = auto()
    OVCHECK_FAILED = auto()
    DISPUTED = auto()
    NOT_RUN = auto()
    CHECKED_LESS = auto()
    NO_GRAPH_PASSED = auto()
    NO_GRAPH_TAKEN = auto()
    ALL_UNDEFINED = auto()
    TOO_WIDE = auto()
    IN_DEFAULT_SESSION = auto()
    IN_INPUT_SETS = auto()
    LOW_COVERAGE = auto()
    MAIN_NODES_UNJUDGED = auto()
    FAILS_UNJUDGED = auto()
    KEEPS_DYING = auto()
    FAILED_WHERE_UNDEFINED = auto()
    IN_WHOLE_MODEL = auto()
    IN_NODES = auto()
    IN_MANY_NODES = auto()
    RUNS_NO_NODE = auto()
    NO_NODE_JUDGED = auto()
    NO_PART_TO_JUDGE = auto()
    NO_NODE_TO_BLAME = auto()
    LEFT_TO_CPU = auto()
    BODY_NOT_REACHED = auto()
    BODY_NOT_FOLLOWED = auto()
    NOT_TAKEN_ALONE = auto()
    FAILS_ALONE = auto()
    NOT_NUMERIC = auto()
    NOT_COMPARED = auto()
    OUTPUT_OPEN = auto()
    TENSOR_EMPTY = auto()
    TENSOR_NAN = auto()
    TENSOR_INFINITE = auto()
    TENSOR_ZERO = auto()
    NO_OUTPUT_JUDGED = auto()
    DOES_NOT_LOAD = auto()
    FEW_GRAPHS_JUDGED = auto()
    ONLY_REFUSED = auto()
    FED_BY_PROVIDER = auto()
    FED_SEEDED = auto()
    RUN_BY_NONE = auto()
    NEEDS_CODE = auto()
    MISSING_PACKAGE = auto()
    UNCONFIRMED = auto()
    TIMED_OUT = auto()
    OUT_OF_TIME = auto()
    INTERRUPTED = auto()
    UNSETTLED = auto()
    NOT_PUBLISHED = auto()


class Note(Enum):
    """About a run or a case."""

    SKIPPED_VALUES = auto()
    UNJUDGED_ERROR = auto()
    FAILS_WHERE_UNDEFINED = auto()
    DIFFERS_WHERE_UNDEFINED = auto()
    AGREES = auto()
    RAN_UNBATCHED = auto()
    OPTIONS_IGNORED = auto()
    UNCHECKED_POINTS = auto()
    NO_ELEMENTS = auto()
    NO_DEFAULT_SESSION = auto()
    MODEL = auto()
    INPUT_SETS = auto()
    IN_INPUT_SETS = auto()
    SET_LEFT_OUT = auto()
    WHOLE_MODEL = auto()
    DEFAULT_SESSION = auto()
    DISTANCE = auto()
    FAULTY_NODES = auto()
    CARRIED_ON = auto()
    STEP_BY_STEP = auto()
    SEEDED_INPUTS = auto()
    ROUND_TRIPS = auto()
    UNNAMED_NODES = auto()
    NO_KEEP_SET = auto()
    WITHOUT_PASSES = auto()
    COVERAGE = auto()
    UNSTABLE = auto()
    BREAKS_SPEC = auto()
    NODES_AGREE = auto()
    NODES_ALONE = auto()
    CPU_IS_WRONG = auto()
    SOME_TURNS = auto()
    SEARCH_STOPPED = auto()
    OVERSHOOT = auto()
    NOT_TIMED = auto()
    ENDS_BEFORE = auto()
    TOO_FEW_SIZES = auto()
    GROWTH_UNDECIDED = auto()
    TIMES_UNJUDGED = auto()


class Detail(Enum):
    """About a finding."""

    OTHER_LAYOUT = auto()
    OTHER_KIND = auto()
    OTHER_LENGTH = auto()
    EMPTY_OPTIONAL = auto()
    FILLED_OPTIONAL = auto()
    MISSING_KEY = auto()
    EXTRA_KEY = auto()
    IN_ITEM = auto()
    IN_CONTAINER = auto()
    DIFFERS_FROM = auto()
    NOT_REPEATABLE = auto()
    ONLY_IN_BATCH = auto()
    BATCH_NOT_REPEATABLE = auto()
    AT_OTHER_SIZE = auto()
    IN_SAMPLE = auto()
    BROKEN_MODEL = auto()
    DOES_NOT_LOAD = auto()
    GAPS = auto()
    ALSO_ORDINARY = auto()
    CHECK_EXPECT = auto()
    UNVERIFIED = auto()
    BLAME_UNSETTLED = auto()
    OUT_OF_RANGE = auto()
    TOGETHER = auto()
    TOGETHER_ANYWAY = auto()
    TOGETHER_COMPILED = auto()
    ONLY_IN_WHOLE = auto()
    CPU_RAN = auto()
    INSIDE = auto()
    AFFECTS = auto()
    NEEDS_REAL_DATA = auto()
    ONLY_IN_FILES = auto()
    OUTPUT_ERROR = auto()
    OUTPUT_SHAPE = auto()
    OUTPUT_OUTLINE = auto()
    BROKEN = auto()
    CONVERTER_BREAKS = auto()
    GROWTH = auto()
    SLOWDOWN = auto()
    ALTERNATIVE_DIFFERS = auto()
    OTHER_COUNT = auto()
    OTHER_SHAPE = auto()
    OTHER_VALUE = auto()


class Difference(Enum):
    """From an earlier report."""

    APPEARED = auto()
    RANGE = auto()
    SEVERITY = auto()
    GONE = auto()
    MISSING = auto()
    NOT_JUDGED = auto()
    NOTHING_JUDGED = auto()
    UNFINISHED = auto()
    FEWER_POINTS = auto()
    MORE_UNCHECKED = auto()
    ENDS_EARLIER = auto()
    MORE_ON_CPU = auto()
    VERSION = auto()
    NEWLY_JUDGED = auto()
    HOST = auto()
    STRICT = auto()
    SESSION = auto()
    SESSION_OPTIONS = auto()
    OPTIONS = auto()
    OPTIONS_IGNORED = auto()
    INCOMPLETE = auto()


class Text(Enum):
    QUOTED = auto()  # a user's words, an error's own message or a stored sentence
    JOINED = auto()  # several remarks


class Remark:
    """A code, and the details that its sentence needs. More than two details go by name.

    It is no dataclass, so that msgspec leaves its JSON form to the renderer.
    """

    def __init__(self, code: Enum, /, *details: Any, **named: Any) -> None:
        self.code = code
        self.details = details
        self.named = named

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Remark):
            return False
        return (self.code, self.details, self.named) == (other.code, other.details, other.named)

    def __hash__(self) -> int:
        return hash(self.code)

    def __repr__(self) -> str:
        return f"Remark({self.code}, {self.details}, {self.named})"

    @property
    def first_quote(self) -> str:
        """The words of another program that it starts with, if any."""
        if self.code is Text.JOINED:
            return str(self.details[0].first_quote)
        return str(self.details[0]) if self.code is Text.QUOTED else ""

    def without(self, code: Enum) -> "Remark | None":
        """The remark less its parts with that code, or None if nothing is left."""
        if self.code is Text.JOINED:
            return joined(*(part.without(code) for part in self.details))
        return None if self.code is code else self

    def has(self, code: Enum) -> bool:
        """Whether it has this code, or joins a remark that does."""
        if self.code is code:
            return True
        return self.code is Text.JOINED and any(part.has(code) for part in self.details)


def quoted(text: object) -> Remark:
    return Remark(Text.QUOTED, str(text))


def joined(*remarks: Remark | None) -> Remark | None:
    """One remark that holds those given, or None if there are none."""
    parts = [remark for remark in remarks if remark]
    return Remark(Text.JOINED, *parts) if parts else None
