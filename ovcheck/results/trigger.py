"""What a call must have to show a fault, as experiments have found it (docs/judging/faults.md)."""

from enum import auto

from ovcheck.results.kinds import FindingKind, OpenEnum
from ovcheck.results.record import Record


class Need(OpenEnum):
    """A trait of a call without which its fault is gone. Ids rest on the values."""

    OLD_OPSET = auto()
    NEGATIVE_AXIS = auto()
    DYNAMIC = auto()
    EMPTY = auto()
    SCALAR = auto()
    VECTOR = auto()  # a product's factor has one dimension
    SAME_INPUT = auto()  # a lone node reads one tensor twice
    BROADCAST = auto()
    HIGHER_RANK = auto()  # a constant has more dimensions than the tensor that it meets
    UNEVEN_CONSTANT = auto()  # a constant that could be a scalar has several elements
    CONSTANT_OUTPUT = auto()
    UNUSED_INPUT = auto()  # only its shape is read, so nothing reads it once that is folded
    NO_CHANGE = auto()  # the result is the input
    NAN = auto()
    INFINITY = auto()
    HUGE = auto()
    TINY = auto()
    ZERO = auto()
    EXACT_VALUES = auto()  # such as ties
    NEGATIVE = auto()
    LARGE = auto()
    LARGE_PAIR = auto()  # a quantized product is right with only one large term in each sum


# Which of these a search finds rests partly on its example, and many faults need one just to be seen.
ORDINARY_VALUES = (Need.ZERO, Need.EXACT_VALUES, Need.LARGE, Need.NEGATIVE)


class Trigger(Record, frozen=True):
    """The smallest call that was found to fail in the same way as a finding's example."""

    ops: list[str]
    opset: int
    kind: FindingKind | None = None  # its symptom, if the finding's is only what later nodes make of that
    settings: list[str] = []  # the attributes, as in "bias=0.5", and the optional inputs that it keeps
    ignored: str = ""  # a further setting, without which the provider's result is the same, and right
    missing: list[str] = []  # the optional inputs with which the fault is gone
    fed: list[str] = []  # the inputs that must not be constants
    dtypes: list[str] = []  # other than float32; after an input's name if only some inputs have it
    needs: list[Need] = []
    formula: str = ""  # of a graph
    pattern: str = ""  # the usual name of that formula, if it has one
    operands: list[str] = []  # the shapes, unless the fault is known not to need them
    # For a lone node: the settings on which its id rests, and those of them that no call could do without.
    keys: list[str] = []
    on_data: bool = False  # one of them is an input of data, whose own shape or values may matter
    untested: list[str] = []
