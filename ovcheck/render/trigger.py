"""A trigger in the words of a title."""

from ovcheck.results.trigger import ORDINARY_VALUES, Need, Trigger
from ovcheck.text import listed

_NEEDS = {
    Need.NEGATIVE_AXIS: "a negative axis",
    Need.DYNAMIC: "dynamic dimensions",
    Need.EMPTY: "an empty tensor",
    Need.SCALAR: "a scalar",
    Need.VECTOR: "a 1-D factor",
    Need.SAME_INPUT: "one tensor as two of its inputs",
    Need.BROADCAST: "broadcasting",
    Need.HIGHER_RANK: "a constant of higher rank than the data",
    Need.UNEVEN_CONSTANT: "a constant that is no scalar",
    Need.CONSTANT_OUTPUT: "an output that folds to a constant",
    Need.UNUSED_INPUT: "an input of which only the shape is read",
    Need.NO_CHANGE: "a result that is just its one input",
    Need.NAN: "a NaN input",
    Need.INFINITY: "an infinite input",
    Need.HUGE: "huge values",
    Need.TINY: "tiny values",
    Need.ZERO: "zeros",
    Need.EXACT_VALUES: "ties or other exact values",
    Need.NEGATIVE: "negative values",
    Need.LARGE: "large values",
    Need.LARGE_PAIR: "two large products in one sum",
}
_OF_VALUES = (Need.NAN, Need.INFINITY, Need.HUGE, Need.TINY, *ORDINARY_VALUES)


def conditions(trigger: Trigger, *, with_values: bool) -> str:
    """Such as " with bias=0.5 in float16, on X [1, 2]", or "" if every call has the fault."""
    needs = [need for need in trigger.needs if need in _NEEDS and (with_values or need not in _OF_VALUES)]
    with_ = list(trigger.settings)
    with_ += [f"{name} not constant" for name in trigger.fed]
    with_ += [_NEEDS[need] for need in needs]
    with_ += [" in ".join(item.split()) for item in trigger.dtypes if " " in item]
    text = f" with {listed(with_)}" if with_ else ""
    if trigger.missing:
        text += f" without {listed(trigger.missing)}"
    if of_all := [item for item in trigger.dtypes if " " not in item]:
        text += f" in {listed(of_all)}"
    if Need.OLD_OPSET in trigger.needs:
        text += f" at opset {trigger.opset}"
    if trigger.pattern:
        text += f", as in {trigger.formula}"
    if trigger.operands:
        text += f", on {listed(trigger.operands)}"
    return text
