"""The schemas of ONNX Runtime's own operators, as its release 1.24 has them.

They are not registered with onnx, whose checker would then refuse the attributes of later releases.
"""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from onnx import TensorProto, defs, helper

DOMAIN = "com.microsoft"
_WITHDRAWN = ("Affine", "Crop", "DynamicSlice", "ImageScaler", "ParametricSoftplus", "Scale", "ScaledTanh")
# The runtime keeps these operators in the default domain, of which it loads no opset before 7.
_IN_DEFAULT_DOMAIN = ("SimplifiedLayerNormalization", *_WITHDRAWN)
_FIRST_OPSET = 7
# Standard operators that the runtime also takes, with the same meaning, before their first opset.
EARLY = ("LayerNormalization", "ThresholdedRelu")
# It takes these before their first opset too, but with other attributes.
FORERUNNERS = ("MeanVarianceNormalization",)

_Schema = defs.OpSchema
_Kind = _Schema.AttrType
_Option = _Schema.FormalParameterOption
_INT, _FLOAT, _STRING, _INTS, _FLOATS = _Kind.INT, _Kind.FLOAT, _Kind.STRING, _Kind.INTS, _Kind.FLOATS
_OPTIONS = {"": _Option.Single, "?": _Option.Optional, "*": _Option.Variadic}
_FORMAL = re.compile(r"(\w+)(?::(\w+))?(\[\])?([?*]?)")


class _Declared(NamedTuple):
    """A schema in short.

    An input or output is `name:type`, by default of type T. `[]` marks a scalar, `?` an optional one, and
    `*` a variadic one.
    """

    inputs: str
    outputs: str
    types: Mapping[str, str]  # an output that no input binds has the first of its types
    attributes: Mapping[str, Any] = {}  # by name, the default or else the kind; `!` marks a required name


_HALVES = "float float16 bfloat16"
_REAL = "float float16 double bfloat16"
_BYTES = "uint8 int8"
_ANY = f"{_BYTES} float float16 double uint16 uint32 uint64 int16 int32 int64 bool"
_HEADS = {"num_heads!": _INT, "scale": _FLOAT}
_MASKED = {**_HEADS, "unidirectional": 0, "mask_filter_value": -10000.0}
_TRANSPOSED = {"alpha": 1.0, "transA": 0, "transB": 0}
_WINDOWS = {"auto_pad": "NOTSET", "pads": _INTS, "strides": _INTS}
_SKIP_OUTPUTS = "output mean:float? inv_std_var:float? input_skip_bias_sum?"
_QUANTIZED_X = "X X_scale:float[] X_zero_point[]? Y_scale:float[] Y_zero_point[]?"
_QUANTIZED_PAIR = (
    "A A_scale:float[] A_zero_point[]? B B_scale:float[] B_zero_point[]? C_scale:float[] C_zero_point[]?"
)
_EXPERTS = {
    "k": 1,
    "normalize_routing_weights": 0,
    "use_sparse_mixer": 0,
    "activation_type": "relu",
    "activation_alpha": 1.0,
    "activation_beta": 0.0,
    "swiglu_fusion": 0,
    "swiglu_limit": _FLOAT,
}
_IEEE_TYPES = {"T": "float float16 double"}
_DECLARED = {
    "Affine": _Declared("X", "Y", _IEEE_TYPES, {"alpha": 1.0, "beta": 0.0}),
    "Crop": _Declared("input", "output", _IEEE_TYPES, {"border!": _INTS, "scale": _INTS}),
    "DynamicSlice": _Declared("data starts:I ends:I axes:I?", "output", {"T": _ANY, "I": "int64 int32"}),
    "ImageScaler": _Declared("input", "output", _IEEE_TYPES, {"scale": 1.0, "bias": _FLOATS}),
    "ParametricSoftplus": _Declared("X", "Y", _IEEE_TYPES, {"alpha": _FLOAT, "beta": _FLOAT}),
    "Scale": _Declared("input", "output", _IEEE_TYPES, {"scale": 1.0}),
    "ScaledTanh": _Declared("input", "output", _IEEE_TYPES, {"alpha": _FLOAT, "beta": _FLOAT}),
    "Attention": _Declared(
        "input weights bias? mask_index:int32? past? attention_bias? past_sequence_length:int32[]?",
        "output present?",
        {"T": _HALVES},
        {
            **_MASKED,
            "do_rotary": 0,
            "rotary_embedding_dim": 0,
            "past_present_share_buffer": 0,
            "qkv_hidden_sizes": _INTS,
        },
    ),
    "Tokenizer": _Declared(
        "X",
        "Y",
        {"T": "string"},
        {
            "mark!": _INT,
            "mincharnum!": _INT,
            "pad_value!": _STRING,
            "separators": _Kind.STRINGS,
            "tokenexp": _STRING,
        },
    ),
    "QAttention": _Declared(
        "input weight:W bias:S input_scale:S[] weight_scale:S mask_index:int32? input_zero_point[]? "
        "weight_zero_point:W? past:S?",
        "output:S present:S?",
        {"T": _BYTES, "W": _BYTES, "S": "float float16"},
        {**_MASKED, "do_rotary": 0, "past_present_share_buffer": 0},
    ),
    "MultiHeadAttention": _Declared(
        "query key? value? bias? key_padding_mask:int32? attention_bias? past_key? past_value? "
        "past_sequence_length:int32[]? cache_indirection:int32?",
        "output present_key? present_value? qk?",
        {"T": _HALVES},
        _MASKED,
    ),
    "GroupQueryAttention": _Declared(
        "query key? value? past_key? past_value? seqlens_k:int32 total_sequence_length:int32[] "
        "cos_cache? sin_cache? position_ids:int64? attention_bias? head_sink?",
        "output present_key present_value output_qk?",
        {"T": _HALVES},
        {
            **_HEADS,
            "kv_num_heads!": _INT,
            "do_rotary": 0,
            "rotary_interleaved": 0,
            "local_window_size": -1,
            "softcap": 0.0,
            "smooth_softmax": -1,
            "qk_output": 0,
        },
    ),
    "RotaryEmbedding": _Declared(
        "input position_ids:int64 cos_cache sin_cache",
        "output",
        {"T": _HALVES},
        {"num_heads": 0, "rotary_embedding_dim": 0, "interleaved": 0, "is_packed_batching": 0, "scale": 1.0},
    ),
    "SkipLayerNormalization": _Declared(
        "input skip gamma beta? bias?", _SKIP_OUTPUTS, {"T": _HALVES}, {"epsilon": 1e-12}
    ),
    "SkipSimplifiedLayerNormalization": _Declared(
        "input skip gamma bias?", _SKIP_OUTPUTS, {"T": _HALVES}, {"epsilon": 1e-12}
    ),
    "SimplifiedLayerNormalization": _Declared(
        "X scale:V",
        "Y:V inv_std_var:float?",
        {"T": _REAL, "V": _REAL},
        {"axis": -1, "epsilon": 1e-5, "stash_type": 1},
    ),
    "EmbedLayerNormalization": _Declared(
        "input_ids:int32 segment_ids:int32? word_embedding position_embedding segment_embedding? gamma beta "
        "mask:int32? position_ids:int32?",
        "output mask_index:int32? embedding_sum?",
        {"T": "float float16"},
        {"epsilon": 1e-12, "mask_index_type": _INT},
    ),
    "QEmbedLayerNormalization": _Declared(
        "input_ids:int32 segment_ids:int32? word_embedding_quant position_embedding_quant segment_embedding? "
        "gamma_quant beta_quant mask:int32? word_embedding_scale:float[] position_embedding_scale:float[] "
        "segment_embedding_scale:float[]? gamma_scale:float[] beta_scale:float[] word_embedding_zero_point[] "
        "position_embedding_zero_point[] segment_embedding_zero_point[]? "
        "gamma_zero_point[] beta_zero_point[]",
        "layernorm_out:float mask_index_out:int32",
        {"T": _BYTES},
        {"epsilon": 1e-12},
    ),
    "Gelu": _Declared("X", "Y", {"T": _REAL}),
    "BiasGelu": _Declared("A B", "C", {"T": _REAL}),
    "FastGelu": _Declared("X bias?", "Y", {"T": _REAL}),
    "QuickGelu": _Declared("X", "Y", {"T": _REAL}, {"alpha": 1.702}),
    "FusedMatMul": _Declared("A B", "Y", {"T": _REAL}, {**_TRANSPOSED, "transBatchA": 0, "transBatchB": 0}),
    "FusedGemm": _Declared(
        "A B C?",
        "Y",
        _IEEE_TYPES,
        {
            **_TRANSPOSED,
            "beta": 1.0,
            "activation": _STRING,
            **dict.fromkeys(("activation_alpha", "activation_beta", "activation_gamma"), _FLOAT),
        },
    ),
    "FusedConv": _Declared(
        "X W B? Z?",
        "Y",
        _IEEE_TYPES,
        {
            **_WINDOWS,
            "kernel_shape": _INTS,
            "dilations": _INTS,
            "group": 1,
            "activation": _STRING,
            "activation_params": _FLOATS,
        },
    ),
    "MatMulNBits": _Declared(
        "A B:uint8 scales zero_points:Z? g_idx:int32? bias?",
        "Y",
        {"T": _HALVES, "Z": f"uint8 {_HALVES}"},
        {"K!": _INT, "N!": _INT, "block_size!": _INT, "bits": 4, "accuracy_level": 0},
    ),
    "MatMulBnb4": _Declared(
        "A B:uint8 absmax",
        "Y",
        {"T": _HALVES},
        {"K!": _INT, "N!": _INT, "block_size!": _INT, "quant_type!": _INT, "transB": 1, "training_mode": 0},
    ),
    "MoE": _Declared(
        "input router_probs fc1_experts_weights fc1_experts_bias? fc2_experts_weights fc2_experts_bias? "
        "fc3_experts_weights? fc3_experts_bias?",
        "output",
        {"T": _HALVES},
        _EXPERTS,
    ),
    "QMoE": _Declared(
        "input router_probs fc1_experts_weights:uint8 fc1_scales:S fc1_experts_bias? "
        "fc2_experts_weights:uint8 fc2_scales:S fc2_experts_bias? "
        "fc3_experts_weights:uint8? fc3_scales:S? fc3_experts_bias? "
        "fc1_zero_points:uint8? fc2_zero_points:uint8? fc3_zero_points:uint8?",
        "output",
        {"T": _HALVES, "S": _HALVES},
        {**_EXPERTS, "expert_weight_bits": 4, "block_size": _INT},
    ),
    "DynamicQuantizeLSTM": _Declared(
        "X W:W R:W B? sequence_lens:int32? initial_h? initial_c? P? "
        "W_scale W_zero_point:W R_scale R_zero_point:W",
        "Y? Y_h? Y_c?",
        {"T": "float", "W": _BYTES},
        {
            "hidden_size": _INT,
            "direction": "forward",
            "activations": _Kind.STRINGS,
            "activation_alpha": _FLOATS,
            "activation_beta": _FLOATS,
            "clip": _FLOAT,
            "input_forget": 0,
        },
    ),
    "GatherBlockQuantized": _Declared(
        "data indices:I scales:S zero_points?",
        "output:S",
        {"T": "uint8 int4 uint4", "I": "int64 int32", "S": _HALVES},
        {"bits": 4, "block_size": 128, "gather_axis": 0, "quantize_axis": 1},
    ),
    "DynamicQuantizeMatMul": _Declared(
        "A B:W b_scale b_zero_point:W? bias?", "Y", {"T": "float", "W": _BYTES}
    ),
    "MatMulIntegerToFloat": _Declared(
        "A B:W a_scale:S b_scale:S a_zero_point? b_zero_point:W? bias:S?",
        "Y:S",
        {"T": _BYTES, "W": _BYTES, "S": "float float16"},
    ),
    "QGemm": _Declared(
        "A a_scale:float[] a_zero_point[] B:W b_scale:float b_zero_point:W C:int32? y_scale:float[]? "
        "y_zero_point:Z[]?",
        "Y:Y",
        {"T": _BYTES, "W": _BYTES, "Z": _BYTES, "Y": f"float {_BYTES}"},
        _TRANSPOSED,
    ),
    "QuantizeLinear": _Declared(
        "x y_scale y_zero_point:Z?",
        "y:Z",
        {"T": "float float16", "Z": f"{_BYTES} uint16 int16 uint4 int4"},
        {"axis": _INT},
    ),
    "DequantizeLinear": _Declared(
        "x x_scale:S x_zero_point?",
        "y:S",
        {"T": f"{_BYTES} uint16 int16 int32 uint4 int4", "S": "float float16"},
        {"axis": _INT},
    ),
    "QLinearAdd": _Declared(_QUANTIZED_PAIR, "C", {"T": _BYTES}),
    "QLinearMul": _Declared(_QUANTIZED_PAIR, "C", {"T": _BYTES}),
    "QLinearSigmoid": _Declared(_QUANTIZED_X, "Y", {"T": _BYTES}),
    "QLinearLeakyRelu": _Declared(_QUANTIZED_X, "Y", {"T": _BYTES}, {"alpha": 0.01}),
    "QLinearSoftmax": _Declared(
        "X X_scale:float[] x_zero_point[]? y_scale:float[] y_zero_point[]",
        "Y",
        {"T": _BYTES},
        {"opset!": _INT, "axis": -1},
    ),
    "QLinearConcat": _Declared(
        "Y_scale:float[] Y_zero_point[] inputs:V*",
        "Y",
        {"T": _BYTES, "V": f"{_BYTES} float"},
        {"axis!": _INT},
    ),
    "QLinearAveragePool": _Declared(
        "X x_scale:float[] x_zero_point[]? y_scale:float[] y_zero_point[]?",
        "Y",
        {"T": _BYTES},
        {**_WINDOWS, "kernel_shape!": _INTS, "ceil_mode": 0, "count_include_pad": 0, "channels_last": 0},
    ),
    "QLinearGlobalAveragePool": _Declared(
        "X x_scale:float[] x_zero_point[] y_scale:float[] y_zero_point[]",
        "Y",
        {"T": _BYTES},
        {"channels_last": 0},
    ),
    "QLinearConv": _Declared(
        "x x_scale:float[] x_zero_point[] w:W w_scale:float w_zero_point:W y_scale:float[] y_zero_point:Z[] "
        "B:int32?",
        "y:Z",
        {"T": _BYTES, "W": _BYTES, "Z": _BYTES},
        {**_WINDOWS, "kernel_shape": _INTS, "dilations": _INTS, "group": 1, "channels_last": 0},
    ),
    "QLinearWhere": _Declared(
        "condition:bool X x_scale:float[] x_zero_point[] Y y_scale:float[] y_zero_point[] "
        "z_scale:float[] z_zero_point[]",
        "Z",
        {"T": _BYTES},
    ),
    "QLinearReduceMean": _Declared(
        "data data_scale:float[] data_zero_point[]? reduced_scale:float[] reduced_zero_point[]?",
        "reduced",
        {"T": _BYTES},
        {"axes!": _INTS, "keepdims!": _INT},
    ),
    "NhwcMaxPool": _Declared(
        "x", "y", {"T": _BYTES}, {**_WINDOWS, "kernel_shape!": _INTS, "dilations": _INTS, "ceil_mode": 0}
    ),
    "Range": _Declared("start[] limit[] delta[]?", "Y", {"T": "float double int16 int32 int64"}),
    "ExpandDims": _Declared("X axis:int32[]", "Y", {"T": _ANY}),
    "GatherND": _Declared("data indices:I", "output", {"T": _ANY, "I": "int64 int32"}),
    "Pad": _Declared("data pads:int64 value[]?", "output", _IEEE_TYPES, {"mode": "constant"}),
    "GridSample": _Declared(
        "X Grid",
        "Y",
        _IEEE_TYPES,
        {"mode": "bilinear", "padding_mode": "zeros", "align_corners": 0},
    ),
    "ConvTransposeWithDynamicPads": _Declared(
        "X W Pads:int64? B?",
        "Y",
        _IEEE_TYPES,
        {
            "auto_pad": "NOTSET",
            "group": 1,
            **dict.fromkeys(("kernel_shape", "strides", "dilations", "output_padding"), _INTS),
        },
    ),
    "CDist": _Declared("A B", "C", {"T": "float double"}, {"metric": "sqeuclidean"}),
}
# An output of the first type variable has the type of the inputs of the second, where those are given.
_FOLLOWS = {"Y": "Z"}
OPERATORS = {name if name in _IN_DEFAULT_DOMAIN else f"{DOMAIN}.{name}": name for name in _DECLARED}


@cache
def schema(op: str) -> defs.OpSchema:
    name = OPERATORS[op]
    declared = _DECLARED[name]
    domain, since_version = ("", _FIRST_OPSET) if name in _IN_DEFAULT_DOMAIN else (DOMAIN, 1)
    return _Schema(
        name,
        domain,
        since_version,
        inputs=[_formal(text, declared) for text in declared.inputs.split()],
        outputs=[_formal(text, declared) for text in declared.outputs.split()],
        type_constraints=[
            (variable, [f"tensor({item})" for item in allowed.split()], "")
            for variable, allowed in declared.types.items()
        ],
        attributes=[_attribute(*pair) for pair in declared.attributes.items()],
    )


def _formal(text: str, declared: _Declared) -> defs.OpSchema.FormalParameter:
    match = _FORMAL.fullmatch(text)
    assert match
    name, kind, scalar, option = match.groups()
    kind = kind or "T"
    return _Schema.FormalParameter(
        name,
        kind if kind in declared.types else f"tensor({kind})",
        "A scalar" if scalar else "",
        param_option=_OPTIONS[option],
        is_homogeneous=option != "*",
    )


def _attribute(name: str, value: Any) -> defs.OpSchema.Attribute:
    if isinstance(value, _Kind):
        return _Schema.Attribute(name.removesuffix("!"), value, required=name.endswith("!"))
    return _Schema.Attribute(name, helper.make_attribute(name, value))


def output_types(op: str, inputs: Sequence[int]) -> list[int]:
    """Each output's ONNX type, from those of the inputs. 0 stands for an input that is left out."""
    types = _DECLARED[OPERATORS[op]].types
    bound = {formal.type_str: code for formal, code in zip(schema(op).inputs, inputs, strict=False) if code}

    def output_type(kind: str) -> int:
        """`kind` is a type variable, or a type such as `tensor(float)`."""
        if code := bound.get(_FOLLOWS.get(kind, kind)):
            return code
        name = types[kind].split()[0] if kind in types else kind.removeprefix("tensor(").removesuffix(")")
        return int(TensorProto.DataType.Value(name.upper()))

    return [output_type(formal.type_str) for formal in schema(op).outputs]
