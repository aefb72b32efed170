"""A runtime's whole error is kept without its noise, and one line of it says the point."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ovcheck.runtimes.messages import tidy_native
from ovcheck.runtimes.whole_messages import point_of, stated_limit, whole_native, whole_tract

LIST = (
    "[ONNXRuntimeError] : 1 : FAIL : Exception during initialization: /src/cpu/up.h:224 "
    "ort::Up::Up(const ort::Info&) 'Linear' mode only supports:\n  * 2-D inputs or\n  * 5-D inputs\n"
)
IN_OPENVINO = (
    "[ONNXRuntimeError] : 1 : FAIL : /src/ov.cc:28 void ort::Load() [OpenVINO-EP] Exception while Loading "
    "Network for graph OpenVINO-EP-subgraph_{0}_0: Exception from src/core.cpp:154:\n"
    "Check 'is_unsupported' failed at src/pad.hpp:57:\n"
    "While validating node 'opset1::Pad Pad_{0} (opset1::Parameter unsupported_12[0]:f32[1]) -> (f32[1])' "
    "with friendly_name 'Pad_{0}':\nlength of pads_begin mismatches\n\n\n"
)


def test_a_list_is_quoted_with_the_line_that_leads_to_it():
    assert (
        point_of(whole_native(LIST)) == "up.h:224 'Linear' mode only supports: * 2-D inputs or * 5-D inputs"
    )
    assert tidy_native(LIST) == "* 5-D inputs"


def test_the_whole_error_has_no_paths_or_wrappers_and_keeps_a_users_name():
    assert whole_native(IN_OPENVINO.format(7)).splitlines() == [
        "Check 'is_unsupported' failed at pad.hpp:57:",
        "While validating node 'opset1::Pad Pad (opset1::Parameter unsupported_12[0]:f32[1]) -> (f32[1])' "
        "with friendly_name 'Pad':",
        "length of pads_begin mismatches",
    ]


def test_names_and_source_code_state_no_limit():
    whole = whole_native(IN_OPENVINO.format(7))
    assert not stated_limit(whole)
    assert point_of(whole) == "length of pads_begin mismatches"


@given(st.integers(0, 10**7))
def test_a_counter_does_not_show(counter):
    lacks = "CPU plug-in doesn't support NullNode operation with dynamic rank. Operation name: NullNode"
    assert whole_native(f"{lacks}_{counter}") == lacks
    assert whole_native(IN_OPENVINO.format(counter)) == whole_native(IN_OPENVINO.format(1))


@pytest.mark.parametrize(
    ("message", "is_limit"),
    [
        ("zero point must be same. This happens by design if the quantization is symmetric.", True),
        ("First dimension of input data must be static", True),
        ("Input element type must be f32, f16, bf16", True),
        ("Expected a 3D, 4D or 5D tensor for the input. Got: [2,2,3,2,2,3]", True),
        ("Unsupported operation of type: Foo\nCannot fall back", True),
        ("[Fusion] CALLBACK HAS THROWN: Check 'a' failed\nExpected a 3D, 4D or 5D tensor", False),
        ("Invalid model: the axes must be constant", False),
        ("The axis size: 4 must be divisible by the block size: 3", False),
        ("X and scale must be of same type, got :f32f16", False),
        ("Invalid input shape. Only N can be zero.", False),
        ("lrn.h:22 size_ % 2 == 1 was false.", False),
        ("internal error\nunsupported layout", False),
    ],
)
def test_a_limit_is_told_from_a_complaint(message, is_limit):
    assert bool(stated_limit(message)) == is_limit


def test_an_error_of_tract_keeps_its_causes():
    message = (
        "Translating node\n\nCaused by:\n    0: in Pad\n    1: too short\n\nStack backtrace:\n   0: main"
    )
    assert whole_tract(message) == "Translating node\nin Pad\ntoo short"
