"""The words in which an operator's constraints are written."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ovcheck import limits
from ovcheck.operators.call import Call
from ovcheck.text import counted, show

Shape = tuple[int, ...]
Shapes = Sequence[Shape]  # of the first outputs, as far as the inputs' shapes and settings fix them
Key = str | int  # an input's position, or the name of an input or attribute
OUTPUTS = "outputs"
ANY = 2**31  # as the `most` of a rank, it sets no limit
_MOST_SHOWN = 16  # values of a list in a message, which should stay readable


class Violation(NamedTuple):
    key: Key  # an input's position, an attribute's name, or OUTPUTS
    message: str
    too_large: bool = False  # the spec allows it, and ovcheck's limit does not


class Stop(Exception):
    """The remaining constraints rest on one that is broken."""


class Check:
    """Holds one call to constraints, and collects the violations.

    An input or attribute that is left out meets every constraint. A method that returns a shape, an axis or
    numbers raises Stop if its constraint is broken. A method that returns a bool says whether its constraint
    holds. In a message, the text of a `why` comes after what is wanted.
    """

    def __init__(self, call: Call) -> None:
        self.call = call
        self.op = call.node.op
        self.opset = call.node.opset
        self.violations: list[Violation] = []
        self.tolerated: list[Violation] = []  # the spec forbids them, but their meaning is plain
        self.read: set[int] = set()  # the inputs whose values mattered
        self.shapes: Shapes = []  # what the constraints gave

    def _located(self, key: Key) -> Key:
        """An input's position, or an attribute's name."""
        formals = self.call.node.formal_inputs
        return formals.index(key) if isinstance(key, str) and key in formals else key

    def name(self, key: Key) -> str:
        """What a message calls the input or attribute."""
        if isinstance(key, str):
            return key
        schema = self.call.node.schema
        assert schema is not None
        variadic = schema.max_input > len(schema.inputs) and key >= len(schema.inputs) - 1
        return f"input {key + 1}" if variadic else self.call.node.formal_inputs[key]

    def has(self, key: Key) -> bool:
        """Whether the call gives the input or attribute. A default does not count."""
        at = self._located(key)
        if isinstance(at, str):
            return at in self.call.node.attributes
        return at < len(self.call.inputs) and self.call.inputs[at] is not None

    def has_output(self, position: int) -> bool:
        outputs = self.call.node.outputs
        return position < len(outputs) and bool(outputs[position])

    def shape(self, key: Key) -> Shape:
        at = self._located(key)
        return np.shape(self.get(at)) if isinstance(at, str) else self.call.raw(at).shape

    def get(self, key: Key, default: Any = None) -> Any:
        """An attribute, or an input as Python numbers."""
        at = self._located(key)
        if isinstance(at, str):
            return self.call.node.settings.get(at, default)
        if not self.has(at):
            return default
        self.read.add(at)
        tensor = self.call.wide(at)
        if tensor.dtype.kind == "f":  # a long double would stay a numpy number
            tensor = tensor.astype(np.float64)
        return tensor.tolist()

    def that(self, holds: object, key: Key, complaint: str) -> bool:
        """Unless it holds, notes the violation "<op>'s <key> <complaint>."."""
        if holds:
            return True
        message = f"{self.op}'s {self.name(key)} {complaint}"
        if not complaint.endswith((".", "?")):
            message += "."
        violation = Violation(self._located(key), message)
        if violation not in self.violations:
            self.violations.append(violation)
        return False

    def needs(self, holds: object, key: Key, wanted: str, found: object) -> bool:
        """Unless it holds, notes that the key "needs <wanted>, and has <found>"."""
        return bool(holds) or self.that(False, key, f"needs {wanted}, and has {_shown(found)}")

    def must(self, holds: object, key: Key, wanted: str) -> bool:
        """Unless it holds, notes that the key "must <wanted>, and is <its value>"."""
        return bool(holds) or self.that(False, key, f"must {wanted}, and is {_shown(self.get(key))}")

    def both_or_neither(self, first: str, second: str, advice: str = "Add it") -> None:
        for key, other in ((first, second), (second, first)):
            if self.has(key):
                self.that(self.has(other), key, f"needs {other} too. {advice}")

    @contextlib.contextmanager
    def tolerating(self) -> Iterator[None]:
        """Sets aside what the constraints in this block refuse, as runtimes and the reference run it."""
        before = len(self.violations)
        with contextlib.suppress(Stop):
            yield
        self.tolerated += self.violations[before:]
        del self.violations[before:]

    def stop_if_broken(self) -> None:
        if self.violations:
            raise Stop

    def rank(self, key: Key, least: int, most: int | None = None, why: str = "") -> Shape:
        """The shape, whose rank must be `least`, or up to `most`."""
        shape = self.shape(key)
        if most is None:
            most = least
        if least <= len(shape) <= most:
            return shape
        wanted = f"rank {least}"
        if most == ANY:
            wanted += " or more"
        elif most > least:
            wanted += f" or {most}"
        self.needs(False, key, _with_reason(wanted, why), f"the shape {list(shape)}")
        raise Stop

    def shaped(self, key: Key, wanted: Sequence[int | None], why: str = "") -> bool:
        """Demands a shape, in which None stands for any size."""
        if not self.has(key):
            return True
        shape = self.shape(key)
        if len(shape) == len(wanted):
            wanted = [size if n is None else n for n, size in zip(wanted, shape, strict=True)]
        if list(shape) == list(wanted):
            return True
        if len(shape) == len(wanted) == 1:
            return self.needs(False, key, _with_reason(counted(wanted[0] or 0, "value"), why), shape[0])
        sizes = ", ".join("any" if size is None else str(size) for size in wanted)
        return self.needs(False, key, _with_reason(f"the shape [{sizes}]", why), shape)

    def is_single(self, key: Key) -> bool:
        """Whether it is absent, a scalar, or of shape [1], which ONNX's tests and runtimes also take."""
        return not self.has(key) or self.shape(key) in ((), (1,))

    def single(self, *keys: Key) -> bool:
        """Demands a single value of each key."""
        wrong = [key for key in keys if not self.is_single(key)]
        for key in wrong:
            self.needs(False, key, "a single value", f"the shape {list(self.shape(key))}")
        return not wrong

    def scalar(self, *keys: Key) -> None:
        """Demands rank 0 of each key, for inputs of which ONNX refuses even a vector of one value."""
        for key in keys:
            if self.has(key):
                shape = self.shape(key)
                self.needs(not shape, key, "a scalar, with no brackets", f"the shape {list(shape)}")
        self.stop_if_broken()

    def number(self, key: Key, default: Any = None) -> Any:
        """The value, which must be a single one."""
        if not self.single(key):
            raise Stop
        value = self.get(key, default)
        return value[0] if isinstance(value, list) else value

    def numbers(self, key: Key, default: Sequence[Any] = ()) -> list[Any]:
        """The values, which must be a list."""
        if self.has(key):
            self.rank(key, 1, why="as a list")
        return list(self.get(key, default))

    def at_least(self, key: Key, least: int) -> bool:
        values = self.get(key, least)
        if isinstance(values, list):
            return self.must(np.all(np.greater_equal(values, least)), key, f"hold values from {least} up")
        return self.must(values >= least, key, f"be {least} or more")

    def one_of(self, key: Key, *choices: object) -> bool:
        *others, last = map(str, choices)
        wanted = f"be {', '.join(others)} or {last}" if others else f"be {last}"
        return self.must(self.get(key, choices[0]) in choices, key, wanted)

    def axis(self, rank: int, key: Key = "axis", default: int | None = None) -> int:
        """The axis that the key names, from 0 to `rank` - 1. Raises Stop if it is out of range."""
        axis = int(self.number(key, default))
        if not -rank <= axis < rank:
            self._raise_axis_out_of_range(key, rank, verb="be")
        return axis % rank

    def axes(self, rank: int, default: Sequence[int] = (), key: Key = "axes") -> list[int]:
        """The axes that the key lists, each from 0 to `rank` - 1, or `default` if it is absent or empty.

        Raises Stop if an axis is out of range or is listed twice.
        """
        axes = self.numbers(key)
        if not all(-rank <= axis < rank for axis in axes):
            self._raise_axis_out_of_range(key, rank, verb="hold values")
        axes = [axis % rank for axis in axes]
        all_distinct = len(set(axes)) == len(axes)
        if not self.must(all_distinct, key, "name each axis at most once"):
            raise Stop
        return axes or list(default)

    def _raise_axis_out_of_range(self, key: Key, rank: int, verb: str) -> None:
        """Notes that the key names an axis which a tensor of this rank lacks, and raises Stop.

        `verb` follows "must" in the message.
        """
        if rank > 0:
            self.must(holds=False, key=key, wanted=f"{verb} from {-rank} to {rank - 1} for rank {rank}")
        else:  # a scalar has no valid axis, so the first input is to blame
            self.needs(holds=False, key=0, wanted=f"rank 1 or more, for {self.name(key)}", found="a scalar")
        raise Stop

    def broadcast(self, key: Key, shape: Shape, other: Shape, what: str) -> Shape:
        """The shape that a part of this input and another shape broadcast to."""
        rank = max(len(shape), len(other))
        pairs = list(zip(_aligned(shape, rank), _aligned(other, rank), strict=True))
        if not all(a == b or 1 in (a, b) for a, b in pairs):
            self.needs(False, key, f"a shape that broadcasts with {what}, {list(other)}", self.shape(key))
            raise Stop
        return tuple(b if a == 1 else a for a, b in pairs)

    def broadcasts_to(self, key: Key, target: Shape, what: str) -> bool:
        """Demands a shape that broadcasts to the target, which the message calls `what`."""
        shape = self.shape(key) if self.has(key) else ()
        wanted = f"a shape that broadcasts to {what}, {list(target)}"
        return self.needs(fits(shape, target), key, wanted, shape)

    def bounded(self, key: Key, what: str, shape: Sequence[int]) -> None:
        """Raises Stop if a tensor of this shape would exceed ovcheck's limits.

        A model's weights may exceed the limit, so a tensor that is no larger than an input may too.
        """
        size = math.prod(filter(None, shape))
        if size > limits.TENSOR_ELEMENTS and all(size > tensor.size for tensor in self.call.given):
            excess = f"{size:,} elements, over the limit of {limits.TENSOR_ELEMENTS:,}"
        elif len(shape) > limits.RANK:
            excess = f"{len(shape)} dimensions, over the limit of {limits.RANK}"
        else:
            return
        message = f"{self.op}'s {what} would have {excess}. Use smaller sizes."
        self.violations.append(Violation(self._located(key), message, too_large=True))
        raise Stop


Constraints = Callable[[Check], Shapes]


def fits(shape: Shape, target: Shape) -> bool:
    """Whether the shape broadcasts to the target, and leaves it as it is."""
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(size in (1, wanted) for size, wanted in pairs)


def resized(shape: Sequence[int], sizes: dict[int, int]) -> Shape:
    """The shape with other sizes along some axes."""
    return tuple(sizes.get(axis, size) for axis, size in enumerate(shape))


def any_size_along(shape: Shape, axis: int) -> list[int | None]:
    """The shape with one axis left open, for `Check.shaped`."""
    return [None if other == axis else size for other, size in enumerate(shape)]


def _aligned(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def _with_reason(wanted: str, why: str) -> str:
    return f"{wanted}, {why}" if why else wanted


def _shown(value: object) -> str:
    if not isinstance(value, tuple | list):
        return show(value)
    text = show(list(value[:_MOST_SHOWN]))
    return f"{text} and more" if len(value) > _MOST_SHOWN else text
