"""The memory of large cases: under a cap, and for each element."""

import math
import sys

from tests.bench.harness import OVCHECK, Result, run

MOST_BYTES = 40  # an element
NORMAL = "random: {mean: 0, std: 1}"
UP_TO_99 = "random: {low: 0, high: 99}"
# Runs a command as `ulimit -v` would, and then prints the peak resident kilobytes of its largest process.
CAPPED = """
import resource, subprocess, sys
resource.setrlimit(resource.RLIMIT_AS, (int(sys.argv[1]),) * 2)
code = subprocess.call(sys.argv[2:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)
"""


def case(head, *shapes, source=NORMAL, more=()):
    inputs = [*(f"{{shape: {list(shape)}, {source}}}" for shape in shapes), *more]
    return f"{head}\ninputs: [{', '.join(inputs)}]\n"


def exp(elements):
    return case("op: Exp", [elements], source="random: {low: 0, high: 1}")


def attention(scores):
    return case("op: Attention", *[[1, 12, max(math.isqrt(scores // 12), 1), 64]] * 3)


def expand(elements):
    return f"op: Expand\ninputs: [[1], {{value: [{elements}], constant: false}}]\n"


def graph(rows):
    port = f"float[{rows}, 2048]"
    head = f"graph: |\n  g ({port} input) => ({port} y) {{ a = Sigmoid(input)  y = Mul(a, input) }}"
    return case(head, [rows, 2048])


# Each with a tensor of so many rows of 2,048 elements.
OTHERS = {
    "Exp in float16": lambda rows: case("op: Exp\ndtype: float16", [rows, 2048]),
    "Add": lambda rows: case("op: Add", [rows, 2048], [rows, 2048]),
    "Softmax": lambda rows: case("op: Softmax", [rows, 2048]),
    "LayerNormalization": lambda rows: case("op: LayerNormalization", [rows, 2048], [2048], [2048]),
    "ReduceSum": lambda rows: case("op: ReduceSum", [rows, 2048], more=["[1]"]),
    "MatMul": lambda rows: case("op: MatMul", [rows, 256], [256, 2048]),
    "a graph of two nodes": graph,
    "Conv": lambda rows: case("op: Conv", [1, 32, rows, 64], [32, 32, 3, 3]),
}
WITH_FINDINGS = {
    "ReduceLogSumExp, which overflows": lambda rows: case(
        "op: ReduceLogSumExp", [rows * 1024, 2], source=UP_TO_99, more=["[1]"]
    ),
    # No cause explains these findings, so each is simulated.
    "Tanh, held to 0.5 ULP": lambda rows: case("op: Tanh\ntolerance: {ulp: 0.5}", [rows, 2048]),
}


def weigh(folder, text, cap, codes=(0, 1)):
    """The run, and the megabytes of its largest process. One that runs out of memory exits 3, and raises."""
    (folder / "case.yaml").write_text(text)
    command = [sys.executable, "-c", CAPPED, int(cap * 1e9), *OVCHECK, "run", folder / "case.yaml"]
    measured = run(command, codes=codes, weigh=True)
    return measured, int(measured.output.split()[-1]) * 1024 / 1e6


def growth(name, elements, small, large):
    """Between two sizes, so that what a process takes in any case does not count."""
    largest, together = (
        1e6 * more / elements for more in (large[1] - small[1], large[0].megabytes - small[0].megabytes)
    )
    detail = f"[all processes: {together:.0f} bytes; {large[0].seconds:.0f} s]"
    return Result(f"{name}, largest process", largest, "bytes an element", at_most=MOST_BYTES, detail=detail)


def measure(folder):
    for name, text, elements, cap in (("Exp", exp, 2**26, 3), ("Attention", attention, 12 * 2048**2, 2)):
        tenth, full = (weigh(folder, text(size), cap) for size in (elements // 10, elements))
        for size, (measured, largest) in (("at full size", full), ("at a tenth", tenth)):
            detail = f"[largest process: {largest:.0f} MB; {measured.seconds:.0f} s]"
            yield Result(f"{name} {size}, all processes", measured.megabytes, "MB", 1000 * cap, detail=detail)
        yield growth(name, elements - elements // 10, tenth, full)
    for name, text in (OTHERS | WITH_FINDINGS).items():
        codes = (1,) if name in WITH_FINDINGS else (0, 1)
        small, large = (weigh(folder, text(rows), 3, codes) for rows in (819, 8192))
        yield growth(name, (8192 - 819) * 2048, small, large)
    for elements in (10**9, 10**8):
        measured, largest = weigh(folder, expand(elements), 2, codes=(2,))
        detail = f"[{measured.seconds:.1f} s]"
        yield Result(f"Expand to {elements:,} elements exits 2", largest, "MB", at_most=200, detail=detail)
