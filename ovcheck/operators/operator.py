"""All that ovcheck knows about one operator."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from onnx import defs

from ovcheck.ir.schemas import qualified
from ovcheck.judge.truth import Truth
from ovcheck.numerics import Array
from ovcheck.numerics.simulated import Precision
from ovcheck.operators.call import Call
from ovcheck.operators.constraints.check import Constraints
from ovcheck.operators.probe import ProbeSource

# One Truth an output, in the schema's order. Outputs that the node does not ask for are ignored.
Reference = Callable[[Call], Truth | Sequence[Truth]]
# The textbook formula for the first output, with each intermediate passed through the Precision.
Naive = Callable[[Call, Precision], Array]
# Takes a call whose inputs have a leading axis (one row a point, or one row for all points).
# Returns one call that computes every point, with that axis leading its outputs; or None.
Batching = Callable[[Call], Call | None]

# For a call that the spec does not settle: why not, and the truths by another reading. None forbids the call.
Readings = Callable[[Call], Iterable[tuple[str, Sequence[Truth] | None]]]
# The optional outputs that must go with the inputs of these names, and these attributes.
NeededOutputs = Callable[[Collection[str], Mapping[str, Any]], Sequence[str]]

PUBLISHED = "after OpenCL, WebNN, WGSL and TOSA"
OURS = "ovcheck's own"
SPEC = "the ONNX spec"


class NoReference(Exception):
    """There is no result to trust. The message says why."""


class Unpredictable(NoReference):
    """The result is random, so providers cannot even be compared with each other."""


class Budget(NamedTuple):
    """How reports name a budget. The numbers themselves travel in each Truth."""

    text: str
    source: str = OURS

    def __str__(self) -> str:
        return f"{self.text} ({self.source})"


EXACT = Budget("0 ULP", SPEC)


@dataclass(frozen=True)
class Operator:
    name: str
    reference: Reference
    budget: Budget
    probes: ProbeSource | None = None
    naive: Naive | None = None
    batching: Batching | None = None
    domain: str = ""
    schemas: Sequence[defs.OpSchema] = ()  # where onnx does not have them
    unprobed: str = ""  # why it has no probes

    # What schemas say only in prose.
    constraints: Constraints | None = None  # on ranks, shapes and attributes; the reference may rely on them
    constant_inputs: tuple[str, ...] = ()  # they fix an output's shape, so they are initializers by default
    scalar_inputs: tuple[str, ...] = ()  # those of them that the schema does not call a scalar
    choices: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # of enumerated attributes
    renamed: tuple[str, ...] = ()  # the names of a setting that moved from attribute to input
    needed_outputs: NeededOutputs | None = None  # a case that names no outputs gets them

    borrowed: bool = False  # the values come from onnx.reference
    verified: bool = True  # the reference was checked against the spec, so it outvotes the runtimes
    silent_on_nan: bool = False  # the spec does not say, and numpy's convention is the truth
    readings: Readings | None = None
    # The first output after a coarse rounding that the call permits. A result near to it is right.
    coarse: Callable[[Call], Truth | None] | None = None
    random: bool = False

    elementwise: bool = False
    monotonic: bool = False  # it has one input, and never falls or never rises, from -inf to inf
    ordering: bool = False  # it is one of <, <=, > and >=
    casts: bool = False
    keeps_values: bool = False  # it passes its first input's values on, so an index stays an index
    looks_up: bool = False  # its second input indexes its first, along `axis`
    tables: Mapping[int, int] = field(default_factory=dict)  # other inputs of ids, and whose rows they pick
    exact_if_possible: bool = False  # every runtime gives the exact result where the dtype holds it
    regrouped: bool = False  # runtimes turn (x + a) * b into x * b + a * b, so operands set the error's scale
    interpolates: bool = False  # a coordinate's rounding moves results all one way, up to the whole budget

    @property
    def op(self) -> str:
        return qualified(self.domain, self.name)
