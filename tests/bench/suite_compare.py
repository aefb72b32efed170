"""`ovcheck compare` on real models, and against ONNX Runtime's own tool for quantized ones."""

import json
import logging
import sys

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization
from onnxruntime.quantization import qdq_loss_debug
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from tests.bench import harness, real_models
from tests.bench.harness import OVCHECK, Result, run

LEFT_OUT = (3, 6, 12)


def compare(folder, *arguments):
    measured = run([*OVCHECK, "compare", *arguments, "--json", folder / "report.json"], weigh=True)
    return measured, json.loads((folder / "report.json").read_text())


def wrong(name, is_right, detail):
    return Result(name, not is_right, "wrong answers", at_most=0, detail=f"[{detail}]")


def relative_error(original, other):
    return float(np.linalg.norm(other.astype(np.float64) - original) / np.linalg.norm(original))


def output(path, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"]).run(None, feeds)[0]


def convert(model, kept, path):
    half = OnnxModel(convert_float_to_float16(onnx.load(model), keep_io_types=True, node_block_list=kept))
    half.topological_sort()
    half.remove_cascaded_cast_nodes()
    half.remove_useless_cast_nodes()
    half.save_model_to_file(str(path))


def in_real_float16(path, feeds):
    """By onnx's evaluator, which rounds every result."""
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(str(path)).run(None, feeds)[0]


def t5(folder):
    model, task = real_models.flan_t5_encoder()
    for label, inputs, most in (("a task", task, 15), ("a sentence", task.with_name("flan-t5.npz"), None)):
        name = f"flan-t5 on {label}"
        measured, report = compare(folder, model, "--as", "float16", "--input", inputs)
        found, kept = report["comparison"], report["keep_float32"]
        first = next(item for item in found["out_of_range"] if not item["weight"])
        yield wrong(f"{name}, first overflow", first["node"].startswith("/block.1/Pow"), first)
        yield Result(
            f"{name}: time", measured.seconds, "s", at_most=60, detail=f"[{measured.megabytes:.0f} MB]"
        )
        detail = f"[{len(kept)} of {found['nodes']}]"
        yield Result(
            f"{name}: nodes kept", 100 * len(kept) / found["nodes"], "%", at_most=most, detail=detail
        )
        yield Result(f"{name}: error with them", 100 * found["kept_error"], "%", at_most=1)
        convert(model, kept, folder / "kept.onnx")
        again = compare(folder, model, folder / "kept.onnx", "--input", inputs)[1]["comparison"]["outputs"][0]
        yield Result(f"{name}: really converted, by ovcheck", 100 * float(again["error"]), "%", at_most=1)
        feeds = dict(np.load(inputs))
        for judge, evaluate in (("onnx.reference", in_real_float16), ("ONNX Runtime", output)):
            error = relative_error(output(model, feeds), evaluate(folder / "kept.onnx", feeds))
            yield Result(f"{name}: really converted, by {judge}", 100 * error, "%", at_most=1)


def minilm(folder):
    (model, inputs), optimized = real_models.minilm(), real_models.minilm_optimized().model
    found = compare(folder, model, "--as", "float16", "--input", inputs)[1]["comparison"]
    yield Result("MiniLM as float16", 100 * found["outputs"][0]["error"], "%", at_most=1)
    findings = compare(folder, model, optimized, "--input", inputs)[1]["runs"][0]["findings"]
    yield Result("MiniLM against its optimized form", len(findings), "findings", at_most=0)
    changed = onnx.load(optimized)
    node = [item for item in changed.graph.node if item.op_type == "MatMul"][7]
    weight = next(item for item in changed.graph.initializer if item.name == node.input[1])
    values = numpy_helper.to_array(weight).copy()
    values[5, 7] += 4
    weight.CopyFrom(numpy_helper.from_array(values, weight.name))
    onnx.save(changed, folder / "changed.onnx")
    worst = compare(folder, model, folder / "changed.onnx", "--input", inputs)[1]["comparison"]["worst_nodes"]
    named = [(item["node"], item["source"]) for item in worst]
    yield wrong("MiniLM with one weight changed", named == [(node.name, weight.name)], named)


class Feeds(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.feeds = iter([feeds])

    def get_next(self):
        return next(self.feeds, None)


def quantized(model, path, feeds, left_out=()):
    quantization.quantize_static(
        model, path, Feeds(feeds), op_types_to_quantize=["MatMul"], nodes_to_exclude=list(left_out)
    )
    return path


def their_ranking(model, qdq, inputs):
    """Prints the tensors by the signal to noise ratio of their quantize pair, the worst first.

    Like the tool's own example, and like ovcheck, it measures the weights too.
    """
    activations = []
    for path in (qdq, model):
        saving = f"{qdq}.saving.onnx"
        qdq_loss_debug.modify_model_output_intermediate_tensors(path, saving)
        activations.append(qdq_loss_debug.collect_activations(saving, Feeds(dict(np.load(inputs)))))
    errors = qdq_loss_debug.compute_activation_error(qdq_loss_debug.create_activation_matching(*activations))
    qdq_loss_debug.compute_weight_error(qdq_loss_debug.create_weight_matching(model, qdq))
    print(json.dumps(sorted(errors, key=lambda name: errors[name]["qdq_err"])))


def against_loss_debug(folder):
    model, inputs = real_models.minilm()
    feeds = dict(np.load(inputs))
    qdq, right = quantized(model, folder / "qdq.onnx", feeds), output(model, feeds)
    tool = [sys.executable, "-m", "tests.bench.suite_compare", model, qdq, inputs]
    ours, theirs = harness.median_seconds(
        lambda: compare(folder, model, qdq, "--input", inputs)[0].seconds,
        lambda: run(tool, codes=(0,), cwd=harness.ROOT).seconds,
        repeats=3,
    )
    detail = f"[{ours:.1f} s against {theirs:.1f} s]"
    yield Result("MiniLM QDQ: time, against qdq_loss_debug", ours / theirs, "times", at_most=1, detail=detail)
    products = [node for node in onnx.load(model).graph.node if node.op_type == "MatMul"]
    tensors = json.loads(run(tool, codes=(0,), cwd=harness.ROOT).output.splitlines()[-1])
    # A pair belongs to the MatMul that makes its tensor, or else to those that read it.
    owners = (
        [n for n in products if name in n.output] or [n for n in products if name in n.input]
        for name in tensors
    )
    by_them = list(dict.fromkeys(node.name for nodes in owners for node in nodes))
    worst = compare(folder, model, qdq, "--input", inputs)[1]["comparison"]["worst_nodes"]
    by_us = [item["node"] for item in worst]
    before = relative_error(right, output(qdq, feeds))
    for count in LEFT_OUT:
        errors = [
            relative_error(right, output(quantized(model, folder / "less.onnx", feeds, names[:count]), feeds))
            for names in (by_us, by_them)
        ]
        detail = f"[{errors[0]:.1%} against {errors[1]:.1%}, from {before:.1%}]"
        name = f"MiniLM QDQ: error without {count} named nodes, against its"
        yield Result(name, errors[0] / errors[1], "times", at_most=1, detail=detail)


def measure(folder):
    logging.disable(logging.WARNING)
    for part in (t5, minilm, against_loss_debug):
        yield from part(folder)


if __name__ == "__main__":
    their_ranking(*sys.argv[1:])
