"""What `ovcheck compare` adds to a report. An error is a relative L2 norm, the worst over all inputs."""

from ovcheck.results.record import Number, Record

# The causes of a node's own error.
OVERFLOW = "overflow"
UNDERFLOW = "underflow"
CLIPPING = "clipping"
COARSE_STEPS = "coarse-steps"
OTHER_RESULT = "other-result"


class OutputPart(Record, frozen=True):
    """Some channels of an output, or else the elements with one label, or else those below a size."""

    axis: int | None = None
    start: int = 0
    stop: int = 0
    shape: list[int] = []  # the shape that `axis` refers to, if it is not the output's shape
    label: int | str | None = None  # a string is in quotes
    below: float = 0.0
    others: int = 0  # parts of that kind that are over the tolerance too


class OutputError(Record, frozen=True):
    output: str
    error: Number
    cosine: Number
    largest: Number  # difference of an element
    part: OutputPart | None = None  # the part that has this error, if the whole output has a smaller one


class NodeError(Record, frozen=True):
    """One tensor of the original, by the node that makes it."""

    node: str
    op: str
    tensor: str
    error: Number  # with all that it inherits
    own: Number  # its own error, which it has when it is given the original's values
    cause: str = ""  # of its own error
    source: str = ""  # the input or weight in which that cause arises, if not in the result
    effect: Number | None = None  # on the outputs, of its own error alone; only the largest are followed
    other_nodes: list[str] = []  # its counterparts in the other model, unless that is just this node


class OutOfRange(Record, frozen=True):
    tensor: str
    cause: str  # OVERFLOW or UNDERFLOW
    magnitude: Number  # the largest
    weight: bool
    node: str = ""  # that makes it, or else the first that reads it
    op: str = ""


class ModelComparison(Record, frozen=True):
    original: str
    other: str  # a file's name, or a dtype
    tolerance: float
    nodes: int  # of the original, without Constant
    input_sets: int
    outputs: list[OutputError]
    tensors: list[NodeError]  # all that were matched, in the graph's order
    worst_nodes: list[NodeError]  # by their effect
    out_of_range: list[OutOfRange] = []
    kept_error: Number | None = None  # of the worst output, with the report's `keep_float32`
