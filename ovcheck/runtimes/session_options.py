"""Which of ONNX Runtime's session config entries a user may set. Light to import.

ONNX Runtime ignores a key that it does not know, and most values that it does not understand. So a mistake
that is not caught here would give a pass for a setting that was never tried.
"""

import re
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from typing import NamedTuple

from ovcheck.errors import InputError
from ovcheck.runtimes.worker.session_settings import FLUSH_TO_ZERO, SessionOptions


class _Values(NamedTuple):
    pattern: str
    wording: str


_SWITCH = _Values("[01]", "0 or 1")
_NUMBER = _Values("[0-9]{1,18}", "a whole number")
_SWITCH_WORDS = {"true": "1", "false": "0"}
# None of these names a file or loads code, so a case may set them.
_KNOWN = {
    "mlas.disable_kleidiai": _SWITCH,
    "mlas.enable_gemm_fastmath_arm64_bfloat16": _SWITCH,
    "mlas.use_lut_gemm": _SWITCH,
    "optimization.constant_folding_max_output_size_in_bytes": _NUMBER,
    "optimization.disable_specified_optimizers": _Values(r"[\w,;]*", "names of the optimizer's passes"),
    "optimization.enable_cast_chain_elimination": _SWITCH,
    "optimization.enable_gelu_approximation": _SWITCH,
    "session.allow_released_opsets_only": _SWITCH,
    "session.disable_aot_function_inlining": _SWITCH,
    "session.disable_double_qdq_remover": _SWITCH,
    "session.disable_prepacking": _SWITCH,
    "session.disable_qdq_constant_folding": _SWITCH,
    "session.disable_quant_qdq": _SWITCH,
    "session.dynamic_block_base": _Values("[0-9]{1,9}", "a whole number"),
    "session.enable_dq_matmulnbits_fusion": _SWITCH,
    "session.enable_quant_qdq_cleanup": _SWITCH,
    "session.force_spinning_stop": _SWITCH,
    "session.graph_optimizations_loop_level": _Values("[0-2]", "0, 1 or 2"),
    "session.inter_op.allow_spinning": _SWITCH,
    "session.inter_op.spin_duration_us": _NUMBER,
    "session.intra_op.allow_spinning": _SWITCH,
    "session.intra_op.spin_duration_us": _NUMBER,
    "session.qdq_matmulnbits_accuracy_level": _Values("[0-4]", "a number from 0 to 4"),
    "session.qdq_matmulnbits_block_size": _Values("-1|[0-9]{1,9}", "a whole number"),
    "session.qdqisint8allowed": _SWITCH,
    "session.strict_shape_type_inference": _SWITCH,
    "session.use_device_allocator_for_initializers": _SWITCH,
    "session.use_env_allocators": _SWITCH,
    "session.x64quantprecision": _SWITCH,
    FLUSH_TO_ZERO: _SWITCH,
}
# By a pattern for the key, why no one may set it.
_REFUSED = {
    r"session\.(disable_cpu_ep_fallback|record_ep_graph_assignment_info)": (
        "ovcheck itself sets it, to prove which provider ran a node. Leave it out."
    ),
    r"session\.(model_external_initializers_file_folder_path|load_model_format)": (
        "ovcheck itself tells the runtime how to read the model. Leave it out."
    ),
    r"session\.intra_op_thread_affinities": (
        "it fits one number of threads, and ovcheck's sessions have several. Leave it out."
    ),
    r"ep\.context_enable|session\.(debug_layout_transformation|collect_node_memory_stats_to_file)": (
        "it makes each of ovcheck's many sessions write files. Leave it out."
    ),
    # It would go past the options that pin the provider's precision.
    r"ep\.\w+executionprovider\..*": "it is an option of a provider. Give it with --provider-option.",
}
# ONNX Runtime's limits. That of a value is its oldest release's.
_LONGEST_KEY = 128
_LONGEST_VALUE = 1024
_LEAST_LIKENESS = 0.75  # of a misspelt key; with less, a shared prefix would do

Refuse = Callable[[str], InputError]  # makes an error that says where the option stands


def is_known(key: str) -> bool:
    return key in _KNOWN


def checked_value(key: str, value: str, refuse: Refuse) -> str:
    """The value as ONNX Runtime takes it. Raises InputError if the option cannot be set so."""
    if not re.fullmatch(rf"[\w.-]{{1,{_LONGEST_KEY}}}", key, re.ASCII):
        raise refuse(f"'{key}' is no key of a session option.{_hint(key)} Write it like mlas.use_lut_gemm.")
    for pattern, why in _REFUSED.items():
        if re.fullmatch(pattern, key, re.IGNORECASE):
            raise refuse(f"{key} cannot be set: {why}")
    if len(value) > _LONGEST_VALUE or not value.isprintable():
        raise refuse(f"{key} takes one line of at most {_LONGEST_VALUE:,} characters.")
    if key not in _KNOWN:
        return value
    allowed = _KNOWN[key]
    if allowed is _SWITCH:
        value = _SWITCH_WORDS.get(value.lower(), value)
    if not re.fullmatch(allowed.pattern, value, re.ASCII):
        raise refuse(f"{key} takes {allowed.wording}, not '{value}'.")
    return value


def checked_value_of_case(key: str, value: str, refuse: Refuse) -> str:
    """Like `checked_value`, but only for a known key. Any other might write a file or load code."""
    value = checked_value(key, value, refuse)
    if not is_known(key):
        fix = "If the key is right, give it with --session-option."
        raise refuse(f"a case cannot set '{key}', which ovcheck does not know.{_hint(key)} {fix}")
    return value


def unknown_key_warnings(options: SessionOptions) -> list[str]:
    """A warning for each key that may be misspelt."""
    ignored = "and ONNX Runtime ignores a misspelt one."
    unknown = [key for key, _ in options if not is_known(key)]
    return [f"ovcheck does not know the session option '{key}', {ignored}{_hint(key)}" for key in unknown]


def _hint(key: str) -> str:
    """A sentence that offers the known key that was likely meant, after a space. Empty if none is near."""
    near = get_close_matches(key.lower(), _KNOWN, n=1, cutoff=_LEAST_LIKENESS)
    return f" Did you mean {near[0]}?" if near else ""


def in_order(options: Mapping[str, str]) -> SessionOptions:
    return tuple(sorted(options.items()))


def spelled(options: Mapping[str, str]) -> list[str]:
    """Each option as the command line gives it."""
    return [f"{key}={value}" for key, value in options.items()]
