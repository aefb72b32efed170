"""What ten minutes of fuzzing find, whether each fault is true, and how fast each provider is."""

import json
import statistics
import warnings

import numpy as np
import onnx.parser
from onnx.reference import ReferenceEvaluator

from ovcheck.results.coverage import IDLE_PASSES
from tests.bench.harness import OVCHECK, Result, run
from tests.support import run_script

SEEDS, SECONDS = (0, 1, 2), 600
LEAST_RATES = {"cpu": 150, "openvino": 35}  # graphs judged a second, side by side on two cores
# Public faults that the generator knows nothing of: a provider, operators, and words of the graph or error.
WANTED = {
    "concat-reducemax": ("openvino", {"Concat", "ReduceMax"}, ""),
    "layernorm-fusion-keepdims": ("cpu", {"ReduceMean", "Sub", "Sqrt"}, "keepdims: int = 0"),
    "qdq-gemm-alpha-bias": ("cpu", {"DequantizeLinear", "Gemm"}, "alpha"),
    "reducesum-merge-axes": ("openvino", {"ReduceSum"}, "ReduceSum(ReduceSum("),
    "relu-clip-load-error": ("cpu", {"Relu", "Clip"}, "Unexpected data type"),
    "transpose-matmul-vector": ("cpu", {"Transpose", "MatMul"}, "gives a wrong"),
    "if-ranks-then-conv": ("openvino", set(), "rank has to be known"),
    "layernorm-fusion-expanding": ("cpu", {"ReduceMean", "Sqrt"}, "must match X.shape"),
    "shape-gather-topk": ("cpu", {"Shape", "TopK"}, "K input must be"),
}
PATTERN_OPS = {"Sqrt", "Pow", "Exp", "Erf", "Tanh", "Relu", "Slice", "MatMulInteger", "DequantizeLinear"}


def faults_of(report):
    findings = {item["id"]: item for own in report["runs"] for item in own["findings"]}
    return [fault | {"finding": findings[fault["findings"][0]]} for fault in report["faults"]]


def is_wanted(fault, provider, ops, words):
    finding = fault["finding"]
    text = " ".join([fault["title"], finding["graph"], finding.get("message", "")])
    same = fault["provider"] == provider and fault["severity"] in ("serious", "unsupported")
    return same and ops <= set(fault["ops"]) and words in text


def second_opinion(finding):
    """Whether ONNX's own evaluator is nearer to our truth than to the provider. None if it cannot run it."""
    model, example, name = onnx.parser.parse_model(finding["graph"]), finding["example"], finding["output"]
    if any(port.name not in example["inputs"] for port in model.graph.input):  # too large for a report
        return None

    def tensor(side, key):
        values = np.array(example[side][key], float if "float" in example["dtypes"][key] else None)
        return values.astype(example["dtypes"][key])

    feeds = {
        port.name: tensor("inputs", port.name).reshape(example["shapes"][port.name])
        for port in model.graph.input
    }
    try:
        with warnings.catch_warnings(action="ignore"):
            (theirs,) = ReferenceEvaluator(model).run([name], feeds)
    except Exception:
        return None
    if list(theirs.shape) != example["shapes"][name] or finding["kind"] == "shape":
        return list(theirs.shape) == example["shapes"][name]
    value = float(theirs[tuple(example.get("index", ()))])
    return not abs(value - float(example["got_value"])) <= abs(value - float(example["expected_value"]))


def judge_run(seed, report, repros):
    faults, name = faults_of(report), f"seed {seed}"
    missed = [case for case, signs in WANTED.items() if not any(is_wanted(fault, *signs) for fault in faults)]
    tried = report["fuzzing"]
    detail = f"[{tried['graphs']:,} graphs, {len(tried['operators'])} operators] {', '.join(missed)}"
    found = len(WANTED) - len(missed)
    yield Result(
        f"{name}, public faults found", found, f"of {len(WANTED)}", at_least=len(WANTED), detail=detail
    )
    for target in tried["targets"]:
        rate, least = target["judged"] / SECONDS, LEAST_RATES[target["provider"]]
        yield Result(f"{name}, {target['provider']}", rate, "graphs judged a second", at_least=least)
    passes = tried["targets"][0]["passes"]
    idle = sorted({item for item, graphs in passes.items() if not graphs} - IDLE_PASSES)
    yield Result(
        f"{name}, passes that can fire and did not", len(idle), "", at_most=0, detail=", ".join(idle)
    )
    several = [
        fault for fault in faults if fault["severity"] == "serious" and len(fault["finding"]["ops"]) > 1
    ]
    yield Result(f"{name}, serious faults of several nodes", len(several), f"of {len(faults)}", at_least=20)
    failed = [
        path.parent.name for path in sorted(repros.glob("*/repro.py")) if run_script(path).returncode != 1
    ]
    yield Result(
        f"{name}, scripts that do not show their fault", len(failed), "", at_most=0, detail=", ".join(failed)
    )
    opinions = {
        fault["id"]: second_opinion(fault["finding"]) for fault in faults if fault["finding"].get("output")
    }
    against = [id_ for id_, agrees in opinions.items() if agrees is False]
    ran = sum(agrees is not None for agrees in opinions.values())
    yield Result(
        f"{name}, wrong results that onnx.reference disputes",
        len(against),
        f"of {ran}",
        detail=", ".join(against),
    )
    sizes = [
        len(own)
        for fault in faults
        if len(own := fault["finding"]["ops"]) <= 4 or PATTERN_OPS.isdisjoint(own)
    ]
    small = 100 * sum(size <= 4 for size in sizes) / len(sizes)
    yield Result(
        f"{name}, at most four nodes",
        small,
        "%",
        at_least=90,
        detail=f"[{len(faults) - len(sizes)} patterns aside]",
    )


def measure(folder):
    for seed in SEEDS:
        path, repros, cases = (folder / f"{name}-{seed}" for name in ("report", "repro", "cases"))
        options = ["--time", SECONDS, "--seed", seed, "--jobs", 2, "--json", path, "--repro", repros]
        measured = run([*OVCHECK, "fuzz", *options, "--save-cases", cases], codes=(1,), weigh=True)
        yield from judge_run(seed, json.loads(path.read_text()), repros)
        yield Result(f"seed {seed}, all processes", measured.megabytes, "MB", at_most=1000)
        _, early, _, late = map(statistics.median, np.array_split(measured.sizes, 4))
        yield Result(
            f"seed {seed}, memory in the last quarter", late / early, "times the second", at_most=1.1
        )
