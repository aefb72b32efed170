"""`ovcheck model`: against Polygraphy, on a real model, and as the node count grows."""

import json

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.bench import harness
from tests.bench.harness import OVCHECK, Result, run
from tests.bench.model_checks import misnamed
from tests.bench.real_models import minilm
from tests.networks import overflowing


def with_planted_fault(source, path):
    """One Softmax becomes exp(z - logsumexp(z)) with z = x + 300, which OpenVINO overflows."""
    model = onnx.load(source)
    position = [i for i, node in enumerate(model.graph.node) if node.op_type == "Softmax"][3]
    softmax = model.graph.node.pop(position)
    model.graph.initializer.append(numpy_helper.from_array(np.float32(300), "offset"))
    nodes = [
        helper.make_node("Add", [softmax.input[0], "offset"], ["raised"]),
        helper.make_node("ReduceLogSumExp", ["raised"], ["total"], "planted", axes=[3]),
        helper.make_node("Sub", ["raised", "total"], ["logarithms"]),
        helper.make_node("Exp", ["logarithms"], softmax.output),
    ]
    for node in reversed(nodes):
        model.graph.node.insert(position, node)
    onnx.save(model, path)
    return path


def check(path, folder, *arguments, weigh=False):
    """The measurement, and the nodes that it blames."""
    measured = run([*OVCHECK, "model", path, "--json", folder / "report.json", *arguments], weigh=weigh)
    runs = json.loads((folder / "report.json").read_text())["runs"]
    return measured, [name for item in runs for finding in item["findings"] for name in finding["nodes"]]


def polygraphy_reduce(path, folder):
    """Times the last of Polygraphy's three commands alone, given a tolerance that suits the network."""
    tool = harness.polygraphy()
    golden = ["--onnx-outputs", "mark", "all", "--save-inputs", "in.json", "--save-outputs", "golden.json"]
    run([tool, "run", path, "--onnxrt", *golden], codes=(0,), cwd=folder)
    run([tool, "data", "merge", "in.json", "golden.json", "-o", "layers.json"], codes=(0,), cwd=folder)
    compare = [tool, "run", "polygraphy_debug.onnx", "--onnxrt", "--providers", "OpenVINOExecutionProvider"]
    compare += ["--load-inputs", "layers.json", "--load-outputs", "golden.json", "--atol", "1e-3"]
    reduce = [tool, "debug", "reduce", path, "-o", "reduced.onnx", "--load-inputs", "layers.json"]
    return lambda: run([*reduce, "--check", *compare], codes=(0,), cwd=folder).seconds


def against_polygraphy(folder):
    path = overflowing(256).save(folder / "fifty.onnx")
    onnx.save(onnx.shape_inference.infer_shapes(onnx.load(path)), path)
    yield misnamed("50 nodes", check(path, folder)[1], ["lse"])
    ours, theirs = harness.median_seconds(
        lambda: check(path, folder)[0].seconds, polygraphy_reduce(path, folder), repeats=3
    )
    left = [node.op_type for node in onnx.load(folder / "reduced.onnx").graph.node]
    detail = f"{ours:.2f} s against {theirs:.2f} s; Polygraphy left {left}"
    yield Result(
        "50 nodes: faster than polygraphy debug reduce", theirs / ours, "times", at_least=4, detail=detail
    )


def growth(folder):
    small, large = (overflowing(64, nodes).save(folder / f"{nodes}.onnx") for nodes in (125, 500))
    (few, _), (many, blamed) = check(small, folder), check(large, folder)
    yield misnamed("500 nodes", blamed, ["lse"])
    detail = f"{many.seconds:.2f} s against {few.seconds:.2f} s"
    yield Result("500 nodes against 125", many.seconds / few.seconds, "times", at_most=4.4, detail=detail)


def real_model(folder):
    shape = ("--shape", "input_ids=1x128")
    measured, blamed = check(minilm().model, folder, *shape, weigh=True)
    yield misnamed("MiniLM", blamed, [])
    yield Result("MiniLM: time", measured.seconds, "s", at_most=30)
    yield Result("MiniLM: memory, all processes", measured.megabytes, "MB", at_most=2000)
    measured, blamed = check(
        with_planted_fault(minilm().model, folder / "planted.onnx"), folder, *shape, weigh=True
    )
    yield misnamed("MiniLM with a planted fault", blamed, ["planted"])
    yield Result("MiniLM with a planted fault: time", measured.seconds, "s")
    yield Result("MiniLM with a planted fault: memory", measured.megabytes, "MB")


def measure(folder):
    # An installed package has its bytecode, as Polygraphy does, even where Python is told to write none.
    yield from against_polygraphy(folder)
    yield from growth(folder)
    yield from real_model(folder)
