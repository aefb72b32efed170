"""Published language models with past state as ONNX models."""

import numpy as np

from tests.bench.architectures import FLOAT, INT64, Builder, TensorProto, tanh_gelu

MICROSOFT = "com.microsoft"
PARTS = ("key", "value")


def decoder(g, name, layers, heads, head_size, vocabulary):
    def states(prefix, length):
        shape = ["batch", heads, length, head_size]
        return [(f"{prefix}.{index}.{part}", FLOAT, shape) for index in range(layers) for part in PARTS]

    tokens = [("input_ids", INT64, ["batch", "sequence"]), ("attention_mask", INT64, ["batch", "total"])]
    logits = ("logits", FLOAT, ["batch", "sequence", vocabulary])
    return g.model(name, tokens + states("past_key_values", "past"), logits, *states("present", "total"))


def gpt2(weights, config):
    """In the nodes that PyTorch's exporter writes, which stores the tied head a second time."""
    g, width, heads = Builder(), config["n_embd"], config["n_head"]

    def stored(name, parts=("weight", "bias")):
        return [g.weight(f"{name}.{part}", weights[f"transformer.{name}.{part}"]) for part in parts]

    def size(x, axis):
        return g.Gather(g.Shape(x), axis)

    def reshape(x, like, *tail):
        leading = [g.Unsqueeze(size(like, axis), [0]) for axis in (0, 1)]
        return g.Reshape(x, g.Concat(*leading, *([length] for length in tail), axis=0))

    def linear(x, name):
        fed, made = weights[f"transformer.{name}.weight"].shape
        return reshape(g.Gemm(g.Reshape(x, [-1, fed]), *stored(name)), x, made)

    def normalize(x, name):
        centred = g.Sub(x, g.ReduceMean(x, axes=[-1]))
        variance = g.ReduceMean(g.Pow(centred, 2.0), axes=[-1])
        scale, bias = stored(name)
        return g.Add(
            g.Mul(g.Div(centred, g.Sqrt(g.Add(variance, config["layer_norm_epsilon"]))), scale), bias
        )

    def attend(x, index):
        parts = g.Split(linear(x, f"h.{index}.attn.c_attn"), [width] * 3, axis=2, outputs=3)
        q, *new = (
            g.Transpose(reshape(part, part, heads, width // heads), perm=[0, 2, 1, 3]) for part in parts
        )
        k, v = (
            g.rename(g.Concat(f"past_key_values.{index}.{part}", state, axis=-2), f"present.{index}.{part}")
            for part, state in zip(PARTS, new, strict=True)
        )
        scores = g.Div(g.MatMul(q, g.Transpose(k, perm=[0, 1, 3, 2])), (width // heads) ** 0.5)
        shares = g.Softmax(g.Add(g.Where(causal, scores, lowest), padding), axis=-1)
        mixed = g.Transpose(g.MatMul(shares, v), perm=[0, 2, 1, 3])
        return linear(reshape(mixed, mixed, width), f"h.{index}.attn.c_proj")

    lowest, past = float(np.finfo(np.float32).min), size("past_key_values.0.key", 2)
    total = g.Add(past, size("input_ids", 1))
    positions = g.Range(past, total, 1)
    causal = g.LessOrEqual(g.Range(0, total, 1), g.Unsqueeze(positions, [1]))
    padding = g.Mul(g.Sub(1.0, g.Cast(g.Unsqueeze("attention_mask", [1, 2]), to=FLOAT)), lowest)
    tokens = g.Gather(*stored("wte", ["weight"]), "input_ids")
    x = g.Add(tokens, g.Gather(*stored("wpe", ["weight"]), g.Unsqueeze(positions, [0])))
    for index in range(config["n_layer"]):
        g.scope, block = f"/h.{index}", f"h.{index}"
        x = g.Add(attend(normalize(x, f"{block}.ln_1"), index), x)
        hidden = tanh_gelu(g, linear(normalize(x, f"{block}.ln_2"), f"{block}.mlp.c_fc"))
        x = g.Add(x, linear(hidden, f"{block}.mlp.c_proj"))
    g.scope = "/lm_head"
    g.MatMul(normalize(x, "ln_f"), g.weight("lm_head.weight", weights["transformer.wte.weight"].T))
    return decoder(g, "gpt2", config["n_layer"], heads, width // heads, config["vocab_size"])


def llama(weights, config):
    """In the nodes that onnxruntime-genai's builder writes for the CPU provider, before it quantizes them."""
    g, layers, epsilon = Builder(), config["num_hidden_layers"], config["rms_norm_eps"]
    heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
    head_size = config["hidden_size"] // heads

    def stored(name):
        return g.weight(f"{name}.weight", weights[f"model.{name}.weight"])

    def linear(x, *names):
        packed = np.concatenate([weights[f"model.{name}.weight"] for name in names])
        return g.MatMul(x, g.weight(f"{names[0]}.MatMul.weight", packed.T))

    def add_and_normalize(x, skip, name):
        fused = g.SkipSimplifiedLayerNormalization
        normalized, _, _, total = fused(x, skip, stored(name), epsilon=epsilon, domain=MICROSOFT, outputs=4)
        g.nodes[-1].output[1:3] = ["", ""]
        return total, normalized

    def attend(x, index):
        name = f"layers.{index}.self_attn"
        packed = linear(x, *(f"{name}.{part}_proj" for part in "qkv"))
        mixed, *present = g.GroupQueryAttention(
            *(packed, "", "", *(f"past_key_values.{index}.{part}" for part in PARTS), last, total, cos, sin),
            num_heads=heads,
            kv_num_heads=kv_heads,
            scale=head_size**-0.5,
            local_window_size=-1,
            softcap=0.0,
            do_rotary=1,
            rotary_interleaved=0,
            domain=MICROSOFT,
            outputs=3,
        )
        for part, state in zip(PARTS, present, strict=True):
            g.rename(state, f"present.{index}.{part}")
        return linear(mixed, f"{name}.o_proj")

    def feed_forward(x, name):
        gate = linear(x, f"{name}.gate_proj")
        hidden = g.Mul(g.Mul(gate, g.Sigmoid(gate)), linear(x, f"{name}.up_proj"))
        return linear(hidden, f"{name}.down_proj")

    frequencies = float(config["rope_theta"]) ** (-np.arange(0, head_size, 2) / head_size)
    angles = np.outer(np.arange(config["max_position_embeddings"]), frequencies)
    cos, sin = (g.weight(f"{f.__name__}_cache", np.float32(f(angles))) for f in (np.cos, np.sin))
    last = g.Cast(g.Sub(g.ReduceSum("attention_mask", [1]), [1]), to=TensorProto.INT32)
    total = g.Cast(g.Gather(g.Shape("attention_mask"), 1), to=TensorProto.INT32)
    x = g.Gather(stored("embed_tokens"), "input_ids")
    scale = stored("layers.0.input_layernorm")
    normalized = g.SimplifiedLayerNormalization(x, scale, epsilon=epsilon, axis=-1, stash_type=1)
    for index in range(layers):
        g.scope, layer = f"/layers.{index}", f"layers.{index}"
        x, normalized = add_and_normalize(x, attend(normalized, index), f"{layer}.post_attention_layernorm")
        following = f"layers.{index + 1}.input_layernorm" if index + 1 < layers else "norm"
        x, normalized = add_and_normalize(x, feed_forward(normalized, f"{layer}.mlp"), following)
    del g.nodes[-1].output[1:]
    g.scope = "/lm_head"
    linear(normalized, "embed_tokens")
    return decoder(g, "llama", layers, kv_heads, head_size, config["vocab_size"])
