"""Operators that ONNX withdrew at opset 10."""

from ovcheck.operators.constraints.check import Check, Shapes

_IMAGE = "as [batch, channels, height, width]"


def image_scaler(c: Check) -> Shapes:
    x = c.rank(0, 4, why=_IMAGE)
    c.shaped("bias", [x[1]], "one for each channel")
    return [x]


def stretched(c: Check) -> Shapes:
    for key in ("alpha", "beta"):
        c.that(c.has(key), key, "has no default. Add it")
    return [c.shape(0)]


def crop(c: Check) -> Shapes:
    x = c.rank(0, 4, why=_IMAGE)
    c.shaped("border", [4], "left, top, right and bottom")
    c.shaped("scale", [2], "the height and the width")
    c.at_least("border", 0)
    c.at_least("scale", 0)
    c.stop_if_broken()
    left, top, right, bottom = c.get("border")
    inside = [x[2] - top - bottom, x[3] - left - right]
    c.must(min(inside) >= 0, "border", f"fit in the image, {list(x[2:])}")
    height, width = c.get("scale", inside)
    c.must(top + height <= x[2] and left + width <= x[3], "scale", f"fit in the image, {list(x[2:])}")
    return [(*x[:2], height, width)]
