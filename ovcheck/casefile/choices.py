"""The values that enumerated attributes take.

Schemas give these only in prose and the ONNX checker ignores them, so a typo would otherwise
reach the providers and come back as an `error` finding.
"""

from typing import Any

from ovcheck.errors import SourceLocation, suggest

_RECURRENT = ("forward", "reverse", "bidirectional")
_SCATTER = ("none", "add", "mul", "max", "min", "mean")
_LOSS = ("none", "sum", "mean")
_CHOICES: dict[tuple[str, str], tuple[str, ...]] = {
    ("", "auto_pad"): ("NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"),
    ("BitShift", "direction"): ("LEFT", "RIGHT"),
    ("DepthToSpace", "mode"): ("DCR", "CRD"),
    ("Gelu", "approximate"): ("none", "tanh"),
    ("GridSample", "mode"): ("linear", "nearest", "cubic", "bilinear", "bicubic"),
    ("GridSample", "padding_mode"): ("zeros", "border", "reflection"),
    ("GRU", "direction"): _RECURRENT,
    ("LSTM", "direction"): _RECURRENT,
    ("RNN", "direction"): _RECURRENT,
    ("NegativeLogLikelihoodLoss", "reduction"): _LOSS,
    ("SoftmaxCrossEntropyLoss", "reduction"): _LOSS,
    ("Pad", "mode"): ("constant", "reflect", "edge", "wrap"),
    ("SpaceToDepth", "mode"): ("DCR", "CRD"),
    ("TensorScatter", "mode"): ("linear", "circular"),
    ("Upsample", "mode"): ("nearest", "linear", "bilinear"),
    ("Resize", "mode"): ("nearest", "linear", "cubic"),
    ("Resize", "nearest_mode"): ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
    ("Resize", "keep_aspect_ratio_policy"): ("stretch", "not_larger", "not_smaller"),
    ("Resize", "coordinate_transformation_mode"): (
        *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners"),
        *("asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"),
    ),
    ("RoiAlign", "mode"): ("avg", "max"),
    ("RoiAlign", "coordinate_transformation_mode"): ("half_pixel", "output_half_pixel"),
    ("ScatterElements", "reduction"): _SCATTER,
    ("ScatterND", "reduction"): _SCATTER,
}


def check_choices(op: str, name: str, value: Any, place: SourceLocation) -> Any:
    """Returns the value in the letter case that the spec uses."""
    choices = _CHOICES.get((op, name)) or _CHOICES.get(("", name))
    if not choices:
        return value
    for choice in choices:
        if choice.lower() == value.lower():
            return choice
    raise place.error(f"'{value}' is not a value of {name}. {suggest(value, choices)}")
