"""Settings of a sliding window, for convolution and pooling."""

from collections.abc import Iterator

from ovcheck.operators.probe import ProbeContext
from ovcheck.operators.probes.layouts import Layout, is_main_or_new_opset, is_main_variant


def window_layouts(context: ProbeContext, *, ceil_mode: bool = False) -> Iterator[Layout]:
    """Spatial shapes with their attributes. Each has a kernel_shape, and pads smaller than it."""
    if not (context.main_dtype and is_main_or_new_opset(context)):
        return
    yield (7, 7), {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [2, 0, 1, 1]}
    yield (7, 7), {"kernel_shape": [2, 3], "dilations": [2, 1], "pads": [1, 0, 0, 2]}
    for auto_pad in ("SAME_UPPER", "SAME_LOWER"):
        yield (6, 7), {"kernel_shape": [3, 2], "strides": [2, 2], "auto_pad": auto_pad}
    if ceil_mode:
        # The last window overhangs the input, then the padding, and then would start in the padding.
        yield (6, 7), {"kernel_shape": [3, 2], "strides": [2, 2], "ceil_mode": 1}
        yield (6, 6), {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1], "ceil_mode": 1}
        yield (5, 5), {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [1, 1, 1, 1], "ceil_mode": 1}
    if not is_main_variant(context):
        return
    yield (9,), {"kernel_shape": [3], "strides": [2], "pads": [0, 2]}
    yield (4, 4, 4), {"kernel_shape": [2, 3, 1], "strides": [1, 2, 3], "pads": [1, 0, 0, 0, 2, 0]}
    yield (5, 5), {"kernel_shape": [5, 5]}
    yield (2, 3), {"kernel_shape": [4, 5], "pads": [2, 1, 1, 3]}
    yield (8, 8), {"kernel_shape": [1, 2], "strides": [3, 4]}
    yield (3, 35), {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1]}
    yield (9, 9), {"kernel_shape": [2, 3], "dilations": [3, 2], "strides": [2, 3]}
    yield (7, 6), {"kernel_shape": [2, 3], "strides": [2, 2], "auto_pad": "VALID"}
    for auto_pad in ("SAME_UPPER", "SAME_LOWER"):
        yield (5,), {"kernel_shape": [4], "auto_pad": auto_pad}
        yield (6, 7), {"kernel_shape": [2, 3], "dilations": [3, 2], "auto_pad": auto_pad}
        yield (6, 7), {"kernel_shape": [1, 2], "strides": [2, 4], "auto_pad": auto_pad}
    if ceil_mode:
        yield (3,), {"kernel_shape": [2], "strides": [2], "pads": [1, 1], "ceil_mode": 1}
        yield (6, 6), {"kernel_shape": [1, 2], "strides": [2, 3], "ceil_mode": 1}
        yield (4, 5, 6), {"kernel_shape": [3, 2, 3], "strides": [2, 2, 2], "ceil_mode": 1}
        yield (8, 8), {"kernel_shape": [2, 3], "strides": [2, 2], "dilations": [2, 2], "ceil_mode": 1}
        yield (7, 6), {"kernel_shape": [3, 3], "strides": [3, 2], "pads": [1, 0, 0, 2], "ceil_mode": 1}
        yield (6, 7), {"kernel_shape": [3, 2], "strides": [2, 2], "auto_pad": "SAME_UPPER", "ceil_mode": 1}
