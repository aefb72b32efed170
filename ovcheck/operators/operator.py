"""All that ovcheck knows about one operator."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from onnx import defs

from ovcheck.ir.node import Node
from ovcheck.ir.schemas import qualified
from ovcheck.judge.truth import Truth
from ovcheck.numerics import Array
from ovcheck.numerics.simulated import Precision
from ovcheck.numerics.slices import Index, Shape
from ovcheck.operators.call import Call
from ovcheck.operators.constraints.check import Constraints
from ovcheck.operators.probe import ProbeSource

if TYPE_CHECKING:
    from ovcheck.operators.draws import Draw


class Cut(NamedTuple):
    """How one large call is divided into slices whose results are independent."""

    shape: Shape  # of every output's leading axes, with 1 for an axis that must stay whole
    steps: Shape  # a slice's length on each of them
    call: Callable[[Index], Call]  # gives the call that computes one slice


class Convention(NamedTuple):
    """One question that the spec does not settle."""

    code: str  # ids rest on it, so it is unique and never changes
    why: str  # for reports, and free to be reworded
    keeps_ids: bool = False  # ids go by the severity that a finding would have without it
    # Those whose effect the spec does not define. Any finite result is right, if the call is without them.
    undefined_attributes: tuple[str, ...] = ()


# Gives a Truth for each output, in the schema's order. Outputs that the node does not ask for are ignored.
Reference = Callable[[Call], Truth | Sequence[Truth]]
# The textbook formula for the first output, with each intermediate passed through the Precision.
Naive = Callable[[Call, Precision], Array]
# Takes a call whose inputs have a leading axis (one row a point, or one row for all points).
# Returns one call that computes every point, with that axis leading its outputs; or None.
Batching = Callable[[Call], Call | None]
# Gives the slices of a large call, or None if this call must be computed whole.
Cutting = Callable[[Call], Cut | None]
# Takes a node's inputs without noise and with it, by position and lined up with the result.
# Returns where some value between the two gives an infinity.
Pole = Callable[[Sequence[Array], Sequence[Array]], Array]
# For a call that the spec does not settle, gives each open question with the truths by another reading.
# None in place of the truths means that this reading forbids the call.
Readings = Callable[[Call], Iterable[tuple[Convention, Sequence[Truth] | None]]]
# The optional outputs that must go with the inputs of these names, and these attributes.
NeededOutputs = Callable[[Collection[str], Mapping[str, Any]], Sequence[str]]

PUBLISHED = "after OpenCL, WebNN, WGSL and TOSA"
OURS = "ovcheck's own"
SPEC = "the ONNX spec"

# The ranks of images and of what a window slides over: mostly 4, as in models.
IMAGE_RANKS = (3, 4, 4)
WINDOW_RANKS = (3, 4, 4, 4, 4, 5)
PLAIN_ARITHMETIC = ("Add", "Mul", "Max")  # what shrinking tries in place of other arithmetic


class NoReference(Exception):
    """There is no result to trust. The message says why."""


class Budget(NamedTuple):
    """How reports name a budget. The numbers themselves travel in each Truth."""

    text: str
    source: str = OURS

    def __str__(self) -> str:
        return f"{self.text} ({self.source})"


EXACT = Budget("0 ULP", SPEC)


@dataclass(frozen=True, kw_only=True, eq=False)
class Spec:
    """What the spec says only in prose, and what it leaves open."""

    schemas: Sequence[defs.OpSchema] = ()  # where onnx does not have them
    constraints: Constraints | None = None  # on ranks, shapes and attributes; the reference may rely on them
    unusual: Callable[[Call], Iterable[str]] | None = None  # from `constraints/unusual.py`
    constant_inputs: tuple[str, ...] = ()  # they fix an output's shape, so they are initializers by default
    scalar_inputs: tuple[str, ...] = ()  # constant inputs that are scalars, where the schema omits to say so
    choices: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # of enumerated attributes
    trained: tuple[str, ...] = ()  # how the names begin of the attributes that hold a trained model
    renamed: tuple[str, ...] = ()  # the names of a setting that moved from attribute to input
    needed_outputs: NeededOutputs | None = None  # the outputs of a case that names none
    readings: Readings | None = None  # the other ways in which the spec can be read
    from_source: str = ""  # what the documentation leaves out, so that only a kernel's source defines it
    silent_on_nan: bool = False  # the spec does not say, and numpy's convention is the truth
    random: Callable[[Node], bool] = lambda node: False  # whether the node may give random results

    def is_trained(self, attribute: str) -> bool:
        """Whether the attribute is data, such as a tree's thresholds, and so no setting."""
        return attribute.startswith(self.trained)


@dataclass(frozen=True, kw_only=True, eq=False)
class Evaluation:
    """Where the reference comes from, its other forms, and how it takes many points or a large one."""

    borrowed: bool = False  # the values come from onnx.reference
    verified: bool = True  # the reference was checked against the spec, so it outvotes the runtimes
    naive: Naive | None = None  # its flaws, such as an overflow, are what a finding's cause is sought in
    # The first output after a coarse rounding that the call permits. A result near to it is right.
    coarse: Callable[[Call], Truth | None] | None = None
    batching: Batching | None = None  # from `batching.py`; without one, each point is a call of its own
    # Each entry of the first input's first axis gives that entry of the output, whatever the others hold.
    batch_first: bool = False
    cut: Cutting | None = None  # from `cuts.py`; without one, a large call takes its memory all at once


@dataclass(frozen=True, kw_only=True, eq=False)
class Numerics:
    """What it computes, and how rounding moves its results."""

    elementwise: bool = False  # each element of the result follows from one element of each input
    monotonic: bool = False  # it has one input, and never falls or never rises, from -inf to inf
    compares: bool = False  # it is one of ==, <, <=, > and >=
    ordering: bool = False  # it is one of <, <=, > and >=
    casts: bool = False  # it gives its first input in another dtype
    rounds: bool = False  # it rounds to whole numbers, which a small error moves by one
    quantizes: bool = False  # it is the first of a quantize pair, in any domain
    dequantizes: bool = False  # it is the second of a quantize pair, in any domain
    unpacks: bool = False  # it dequantizes the entries of a table, which may be of a low-bit type
    gives_probabilities: bool = False  # models end in it to give the probabilities of their classes
    sums_products: bool = False  # of its first two inputs, which are floats; a third input is a bias
    quantized_product: bool = False  # it sums products too, and takes a factor as integers

    exact_if_possible: bool = False  # every runtime gives the exact result where the dtype holds it
    regrouped: bool = False  # runtimes turn (x + a) * b into x * b + a * b, so operands set the error's scale
    interpolates: bool = False  # a coordinate's rounding moves results all one way, up to the whole budget
    pole: Pole | None = None  # from `poles.py`, if a finite input can give an infinity


@dataclass(frozen=True, kw_only=True, eq=False)
class InGraphs:
    """What its results keep of its inputs, and what runtimes and converters do with it."""

    keeps_values: bool = False  # it passes its first input's values on, so an index stays an index
    picks: bool = False  # it gives only elements of its first input, or 0, so a quantized step is kept
    joins: bool = False  # it gives the elements of all its inputs, side by side
    # The inputs whose values a comparison follows through it, beyond what `keeps_values` says.
    moves: Literal["none", "first", "all"] = "none"
    looks_up: bool = False  # its second input indexes its first, along `axis`
    tables: Mapping[int, int] = field(default_factory=dict)  # by an input of ids, the table that they index
    vocabulary: tuple[str, ...] = ()  # the attributes that list the words or keys which it looks up
    splits_text: bool = False  # it splits each string into words
    measures: bool = False  # its result follows from its input's shape, and not from the values
    carries_sizes: bool = False  # exporters use it to take a shape apart, or to put one together
    makes_constant: bool = False  # it reads no data, and gives the values of an attribute
    converts: bool = False  # converters and quantizers put it in to change a tensor's type
    adds_bias: bool = False  # runtimes fold it into the product that gives one of its operands
    weight_matrix: bool = False  # its second input is a matrix, which a runtime may keep compressed


@dataclass(frozen=True, kw_only=True, eq=False)
class ForFuzzing:
    """How `ovcheck fuzz` calls it, and shrinks a graph that has it."""

    # Writes a call on a given tensor. Without one, the schema or else the probes tell how to call it.
    # A function in `draws/` is given as the text "module.function", so that only `fuzz` imports it.
    draw: "Draw | str | None" = None
    ranks: tuple[int, ...] = ()  # of its data, the commonest most often; empty if any rank will do
    plainer: tuple[str, ...] = ()  # operators that shrinking tries in its place, in case the fault stays
    on_numbers: bool = True  # some call of it has no string and no map, as fuzzed graphs have none
    basic_arithmetic: bool = False  # exporters vary such nodes within a pattern, so ids leave them out


@dataclass(frozen=True, eq=False)
class Operator:
    name: str
    reference: Reference
    budget: Budget
    probes: ProbeSource | None = None
    _: KW_ONLY
    domain: str = ""
    unprobed: str = ""  # why it has no probes
    probed_on_strings: bool = False  # its probes can make strings, so a scan has that variant too
    large_as_exported: bool = False  # a runtime lacks some of its kernels at the default opset, but not at 17
    spec: Spec = Spec()
    evaluation: Evaluation = Evaluation()
    numerics: Numerics = Numerics()
    in_graphs: InGraphs = InGraphs()
    fuzzing: ForFuzzing = ForFuzzing()

    @property
    def op(self) -> str:
        return qualified(self.domain, self.name)

    @property
    def is_classical(self) -> bool:
        """Whether it belongs to classical models or to text, and so is rare in a neural network."""
        return self.domain == defs.ONNX_ML_DOMAIN or self.probed_on_strings

    @property
    def named_as_quantizer(self) -> bool:
        """Whether its name says that it quantizes. Vendors' variants have no record that could say so."""
        return self.name.endswith("QuantizeLinear")

    @property
    def named_as_dequantizer(self) -> bool:
        return self.name.endswith("DequantizeLinear")
