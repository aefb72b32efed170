"""Exhaustive checks against the floor: a bare loop that runs both providers and the reference.

All 2^32 inputs of six operators take a while. OVCHECK_BENCH_BITS=28 sweeps 2^28 inputs instead, in
stretches spread over the whole range. Start-up then weighs more, so the ratios come out worse.
"""

import ctypes
import json
import os
import platform
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx

from ovcheck.judge.truth import Truth
from ovcheck.judge.verdict import ulp_error
from ovcheck.numerics.dtypes import FLOAT32
from ovcheck.numerics.ulp import from_ordinals
from ovcheck.plan.points import BULK_ELEMENTS, LARGE_BLOCK_ELEMENTS
from tests.bench.floor import CHUNK
from tests.bench.harness import OVCHECK, Result, median_seconds, polygraphy, run

HERE = Path(__file__).parent
EVERY = 2**32
POINTS = 2 ** int(os.environ.get("OVCHECK_BENCH_BITS", 32))
CORES = min(os.cpu_count(), 4)
TIMES_THE_FLOOR = {"Exp": 1.5, "Log": 2, "Tanh": 2, "Sigmoid": 2, "Softplus": 2, "Erf": 2}
PAIRS = (-100, 100, 10_000_000)
SCREEN_LINES = 50


def stretches(points):
    """(first rank, count) pairs. Only the whole range holds NaNs, which a case's range cannot name."""
    if points == EVERY:
        return [(first, 2**24) for first in range(-(2**31), 2**31, 2**24)]
    length = points // 64 // LARGE_BLOCK_ELEMENTS * LARGE_BLOCK_ELEMENTS
    return [(first + 2**24, length) for first in range(-(2**31), 2**31, 2**26)]


def save_model(folder, node, shape, result_shape):
    graph = f"g (float{shape} x) => (float{result_shape} y) {{ y = {node}(x) }}"
    onnx.save(
        onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 13]> {graph}'), folder / "model.onnx"
    )
    return folder / "model.onnx"


def floor_seconds(folder, op, cores=CORES):
    command = [sys.executable, HERE / "floor.py", save_model(folder, op, [CHUNK], [CHUNK]), op]
    parts = [f"{first}:{count}" for first, count in stretches(POINTS)]
    started = time.perf_counter()
    with ThreadPoolExecutor(cores) as threads:
        list(threads.map(lambda core: run([*command, *parts[core::cores]], codes=(0,)), range(cores)))
    return time.perf_counter() - started


def check(folder, op, points=POINTS, jobs=CORES, weigh=False):
    ends = [from_ordinals([first, first + count - 1], FLOAT32).tolist() for first, count in stretches(points)]
    sweep = "all" if points == EVERY else [{"from": low, "to": high, "scale": "bits"} for low, high in ends]
    return run_case(folder, {"op": op, "opset": 13, "sweep": sweep}, "--jobs", jobs, weigh=weigh)


def run_case(folder, case, *options, weigh=False):
    (folder / "case.yaml").write_text(json.dumps(case))
    return run(
        [*OVCHECK, "run", folder / "case.yaml", "--json", folder / "report.json", *options], weigh=weigh
    )


def exp_findings(folder):
    runs = {item["provider"]: item for item in json.loads((folder / "report.json").read_text())["runs"]}
    found = {(item["kind"], item["from"], item["to"]) for item in runs["openvino"]["findings"]}
    unexpected = found ^ {("inf", 88.37627, 88.72283), ("inf", "nan", "nan")}
    wrong = len(unexpected) + (runs["cpu"]["status"] != "ok")
    return Result(
        "Exp: differences from the known findings", wrong, "", at_most=0, detail=str(sorted(found, key=str))
    )


def against_the_floor(folder):
    for op, most in TIMES_THE_FLOOR.items():
        floor, ours = floor_seconds(folder, op), check(folder, op).seconds
        detail = f"{ours:.1f} s against {floor:.1f} s, {POINTS:,} points on {CORES} cores"
        yield Result(f"{op} against the floor", ours / floor, "times", at_most=most, detail=detail)
        if op == "Exp" and POINTS == EVERY:
            yield exp_findings(folder)


def against_polygraphy(folder):
    model = save_model(folder, "Exp", [2**20], [2**20])
    command = [polygraphy().with_name("python"), HERE / "polygraphy_batches.py", model]
    ours, theirs = median_seconds(
        lambda: check(folder, "Exp").seconds,
        lambda: POINTS / float(run(command, codes=(0,)).output.split()[-1]),
    )
    detail = f"{POINTS / ours / 1e6:.1f} against {POINTS / theirs / 1e6:.1f} million"
    return Result(
        "points a second against batched Polygraphy", theirs / ours, "times", at_least=40, detail=detail
    )


def two_workers(folder):
    """The floor's own gain shows what a second core is worth on this host."""
    two, one, floor_two, floor_one = median_seconds(
        *(lambda jobs=jobs: check(folder, "Exp", jobs=jobs).seconds for jobs in (2, 1)),
        *(lambda cores=cores: floor_seconds(folder, "Exp", cores) for cores in (2, 1)),
        repeats=3,
    )
    detail = f"{two:.1f} s against {one:.1f} s; the floor gains {floor_one / floor_two:.2f} times"
    return Result("two workers against one", one / two, "times", at_least=1.7, detail=detail)


def memory(folder):
    points = max(POINTS, 10 * BULK_ELEMENTS)
    tenth, whole = (check(folder, "Exp", count, 2, weigh=True).megabytes for count in (points // 10, points))
    yield Result("memory of all processes, two workers", whole, "MB", at_most=600)
    yield Result(
        "memory at ten times the points",
        whole / tenth,
        "times",
        at_most=1.1,
        detail=f"{whole:.0f} MB against {tenth:.0f} MB",
    )


def ten_million_pairs(folder):
    sweep = dict(zip(("from", "to", "count"), PAIRS, strict=True))
    case = {"op": "ReduceLogSumExp", "opset": 13, "attributes": {"axes": [0]}, "shape": [2], "sweep": sweep}
    model = save_model(folder, "ReduceLogSumExp <axes = [1]>", [CHUNK // 2, 2], [CHUNK // 2, 1])
    bare = [sys.executable, HERE / "floor.py", model, "pairs", *PAIRS]
    ours, floor = median_seconds(
        lambda: run_case(folder, case).seconds, lambda: run(bare, codes=(0,)).seconds
    )
    name = "10 million points of ReduceLogSumExp"
    yield Result(
        f"{name} against a bare script",
        ours / floor,
        "times",
        at_most=3,
        detail=f"{ours:.2f} s against {floor:.2f} s",
    )
    weighed = run_case(folder, case, weigh=True)
    yield Result(f"{name}, memory of all processes", weighed.megabytes, "MB", at_most=500)
    yield Result(f"{name}, output", len(weighed.output.splitlines()), "lines", at_most=SCREEN_LINES)


def glibc_errors():
    """The published worst cases of glibc 2.36."""
    if platform.libc_ver()[0] != "glibc":
        return
    for name, reference, text, published in (
        ("expf", np.exp, "-0x1.ce651ep-8", 0.502),
        ("logf", np.log, "0x1.060106p+0", 0.818),
    ):
        function, x = getattr(ctypes.CDLL("libm.so.6"), name), float.fromhex(text)
        function.restype, function.argtypes = ctypes.c_float, [ctypes.c_float]
        error = ulp_error(
            np.array([function(x)], np.float32), Truth(reference(np.array([x])), FLOAT32)
        ).item()
        yield Result(f"glibc {name} at {text}", round(error, 3), "ULP", at_most=published, at_least=published)


def measure(folder):
    yield from glibc_errors()
    yield from ten_million_pairs(folder)
    yield from against_the_floor(folder)
    yield against_polygraphy(folder)
    yield two_workers(folder)
    yield from memory(folder)
