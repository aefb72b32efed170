"""Products of matrices and tensors, and determinants."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from ovcheck.judge.truth import Tolerance, largest_finite
from ovcheck.numerics.sources import Listed
from ovcheck.operators import (
    Array,
    Budget,
    Call,
    Evaluation,
    ForFuzzing,
    InGraphs,
    Numerics,
    Operator,
    Precision,
    Spec,
    Truth,
    cuts,
    dtypes,
)
from ovcheck.operators.constraints import products as constraints
from ovcheck.operators.math.sums import SUM_BUDGET, summed
from ovcheck.operators.math.terms import of_einsum, of_matmul
from ovcheck.operators.onnx_reference import unspecified
from ovcheck.operators.operator import Convention
from ovcheck.operators.probe import Probe, ProbeContext
from ovcheck.operators.probes import large
from ovcheck.operators.probes.equations import generated_equations
from ovcheck.operators.probes.layouts import Shape, hazard_of, is_main_or_new_opset, is_main_variant
from ovcheck.operators.probes.real_sizes import HEAD, HIDDEN, REAL_SIZE, TOKENS, with_large
from ovcheck.operators.probes.values import exact_terms, hazard_rows


def _matmul(call: Call) -> Truth:
    terms = partial(of_matmul, call.raw(0), call.raw(1))
    return summed(np.matmul, [call.x, call.wide(1)], call.x.shape[-1], call.dtype, terms)


def _gemm_factors(call: Call) -> tuple[Array, Array]:
    a, b = call.x, call.wide(1)
    if call.get("transA") and a.ndim > 1:
        a = a.mT
    if call.get("transB"):
        b = b.T
    return a, b


def _gemm(call: Call) -> Truth | list[Truth]:
    a, b = _gemm_factors(call)
    c = call.get("C", np.zeros((), a.dtype))
    wanted = np.array([call.get("alpha"), call.get("beta")])
    coefficients = wanted.astype(a.dtype)
    alpha, beta = coefficients
    if (coefficients != wanted).any():
        return unspecified(
            call, "the spec gives no rounding rule for an alpha or beta that the integer type cannot hold"
        )
    truth = summed(
        lambda a, b, c, alpha, beta: alpha * (a @ b) + beta * c,
        [a, b, c, np.asarray(alpha), np.asarray(beta)],
        a.shape[-1] + 2,
        call.dtype,
        partial(of_matmul, a, b, np.asarray(alpha)),
        bias=beta * c,
    )
    if not dtypes.is_float(call.dtype) or alpha == beta == 1:
        return truth
    # alpha may scale the product or either factor, and each of those may overflow first.
    top = dtypes.float_info(call.dtype).max
    unscaled = summed(np.matmul, [a, b], a.shape[-1], call.dtype)
    factor_overflows = abs(alpha) * max(largest_finite(a), largest_finite(b)) > top
    # By the BLAS convention, a term with a coefficient of zero is not even read.
    unread = (alpha == 0) & ~np.isfinite(unscaled.value) | (beta == 0) & ~np.isfinite(c)
    return replace(
        truth,
        slack=truth.slack + unscaled.slack * max(float(abs(alpha)) - 1, 0),
        excused=truth.excused | unscaled.excused | factor_overflows,
    ).undefined_where(unread, "an alpha or beta of 0 may skip a NaN or infinity, or multiply it")


def _naive_gemm(call: Call, p: Precision) -> Array:
    a, b = _gemm_factors(call)
    return p(p(call.get("alpha") * p(p(a) @ p(b))) + p(call.get("beta") * p(call.get("C", 0))))


def _einsum(call: Call) -> Truth:
    operands = [dtypes.widen(tensor) for tensor in call.given]
    equation = call.get("equation").replace(" ", "")
    formula = partial(np.einsum, equation, optimize=len(operands) > 1)
    terms = int(np.max(formula(*(np.ones(operand.shape) for operand in operands)), initial=0))
    truth = summed(
        formula, operands, terms + len(operands) - 1, call.dtype, partial(of_einsum, equation, operands)
    )
    only_moves_values = terms == 1 and len(operands) == 1
    if only_moves_values:
        return replace(truth, ulps=0.0, slack=0.0, excused=False)
    if len(operands) > 1 and any(np.isinf(operand).any() for operand in operands):
        # inf * (a + b) is not inf * a + inf * b, and the spec does not say which is computed.
        return truth.undefined_where(
            ~np.isfinite(truth.value),
            "with an infinite input, the order of sums and products decides the result",
        )
    return truth


def _det(call: Call) -> Truth:
    x = call.x
    finite = np.asarray(np.isfinite(x).all(axis=(-2, -1)))
    x = np.where(np.isfinite(x), x, 0)
    # Hadamard's bound, by rows and by columns: elimination errs in proportion to it.
    norms = np.stack([np.sqrt(np.sum(x * x, axis)) for axis in (-1, -2)])
    growth = np.prod(np.maximum(norms, 1), axis=-1).max(axis=0)
    decay = np.prod(np.where(norms > 0, np.minimum(norms, 1), 1), axis=-1).min(axis=0)
    info = dtypes.float_info(call.dtype)
    truth = Truth(
        np.asarray(np.linalg.det(x.astype(np.float64))),
        call.dtype,
        8.0 * max(x.shape[-1], 1),
        scale=np.prod(norms, axis=-1).max(axis=0),
        slack=info.tiny,
        excused=growth > info.max,
    )
    truth = truth.undefined_where(~finite, "each algorithm spreads a NaN or infinity in its own way")
    return truth.undefined_where(
        (decay < info.tiny) & (growth > 1), "the product of the pivots may underflow in some order"
    )


def _dot_hazards(context: ProbeContext, attributes: dict[str, Any]) -> Iterator[Probe]:
    """Hazards in either factor of a matrix product."""
    weights = context.cast(np.sign(context.gaussian(17, 3)))
    if context.main_opset:
        for hazard, rows in hazard_rows(context, 2, 17):
            yield Probe(hazard, [Listed(rows), weights], attributes)
    yield Probe("ordinary", [context.normal(2, 17), context.normal(17, 3)], attributes)
    if not is_main_variant(context):
        return
    for hazard, rows in hazard_rows(context, 2, 17):
        yield Probe(f"constant-operand,{hazard}", [Listed(rows), weights], attributes, constant={1: True})
    for hazard, rows in hazard_rows(context, 3, 3):
        # A kernel that skips zeros loses the NaN of 0 * inf.
        yield Probe(hazard, [context.cast(np.eye(3)), Listed(rows)], attributes)
    signs = context.cast(np.sign(context.gaussian(4096, 3)))
    for constant in (False, True):
        operands = [exact_terms(context, 2, 4096), signs]
        yield Probe("exact-sum", operands, attributes, constant={1: constant}, tolerance=Tolerance(ulp=0))


_MATMUL_SHAPES: dict[str, list[tuple[Shape, Shape]]] = {
    "vector": [((3,), (3,)), ((3,), (3, 3)), ((3, 3), (3,)), ((3,), (3, 3, 3)), ((3, 3, 3), (3,))],
    "broadcast": [
        ((3, 3, 3), (3, 3)),
        ((3, 3), (3, 3, 3)),
        ((3, 1, 3, 3), (3, 3, 3)),
        ((1, 3, 2, 4), (3, 1, 4, 2)),
        ((2, 3, 3), (1, 1, 3, 3)),
    ],
    "tails": [((1, 67), (67, 35)), ((35, 67), (67, 1)), ((19, 1), (1, 19)), ((33, 130), (130, 67))],
    "empty": [((2, 0), (0, 3)), ((0, 3), (3, 2))],
}


def _matmul_probes(context: ProbeContext) -> Iterator[Probe]:
    yield from _dot_hazards(context, {})
    if not is_main_variant(context):
        return
    for hazard, pairs in _MATMUL_SHAPES.items():
        for (left, right), constant in product(pairs, (False, True)):
            operands = [context.normal(*left), context.normal(*right)]
            name = f"constant-operand,{hazard}" if constant else hazard
            yield Probe(name, operands, constant={1: constant})
    yield Probe("constant-operand", [context.normal(3, 3), context.normal(3, 3, 3)], constant={0: True})
    weights = context.normal(HIDDEN, 2 * HEAD)
    for tokens, hazard in ((TOKENS, REAL_SIZE), (1, f"{REAL_SIZE},one-query")):
        operands = [context.normal(1, tokens, HIDDEN), weights]
        yield Probe(f"constant-operand,{hazard}", operands, constant={1: True})
    yield Probe(REAL_SIZE, [context.normal(1, 12, TOKENS, HEAD), context.normal(1, 12, HEAD, 35)])


def _gemm_probes(context: ProbeContext) -> Iterator[Probe]:
    def probe(hazard: str, bias: tuple[int, ...] | None, constant: bool, **attributes: Any) -> Probe:
        shapes = (3, 3), (3, 3), bias
        operands = [None if shape is None else context.normal(*shape) for shape in shapes]
        if constant:
            hazard = f"constant-operand,{hazard}"
        return Probe(hazard, operands, attributes, constant={1: constant, 2: constant})

    if context.opset >= 11:  # before that, C is required
        yield from _dot_hazards(context, {})
    yield probe("alpha,beta", (3,), constant=False, alpha=2.0, beta=3.0)
    if context.main_dtype and is_main_or_new_opset(context):
        yield probe("transA=1,transB=1", (3, 1), constant=False, transA=1, transB=1)
    if not is_main_variant(context):
        return
    for constant in (False, True):
        for flags in ({"transA": 1}, {"transB": 1}):
            yield probe(hazard_of(flags), (3,), constant, **flags)
        for shape in ((), (1,), (1, 3), (3, 1), (3, 3)):
            yield probe("broadcast", shape, constant)
        for alpha, beta in ((-0.5, 0.25), (0.0, 1.0), (1.0, 0.0)):
            yield probe("alpha,beta", (3, 3), constant, alpha=alpha, beta=beta)
        yield probe("alpha,no-bias", bias=None, constant=constant, alpha=0.5, beta=2.0)
    yield Probe("empty", [context.normal(2, 0), context.normal(0, 3), context.normal(3)], {"beta": 2.0})
    operands = [context.normal(TOKENS, HIDDEN), context.normal(100, HIDDEN), context.normal(100)]
    hazard = f"constant-operand,{REAL_SIZE},transB=1"
    yield Probe(hazard, operands, {"transB": 1}, constant={1: True, 2: True})


_EQUATIONS = {
    "one-operand": ["ij->ji", "ijk->j", "ij->", "ijk->kij"],
    "diagonal": ["ii->i", "ii", "iji->j", "iij,jk->ik"],
    "implicit-output": ["ji", "kj,ji", "i,i", "aB,Bc", "bA"],
    "contraction": ["bij,bjk->bik", "bhid,bhjd->bhij", "ij,kl->ik", "ijk,kji->j", "i j, j -> i"],
    "no-contraction": ["i,j->ji", "ij,ji->ij"],
    "three-operands": ["ij,jk,kl->il", "i,ij,j->"],
    "ellipsis": ["...ij,...jk->...ik", "i...->...", "...ii->...i", "i...j,j->...i", "...j,j"],
}


_ORDER_OF_CAPITALS = Convention(
    "order-of-capitals",
    "the spec was changed with no new opset: as released, it gave capitals no order in an implicit output",
    keeps_ids=True,
)


def _einsum_readings(call: Call) -> Iterator[tuple[Convention, list[Truth] | None]]:
    """The truths if small letters come first or case does not count, and a refusal."""
    equation = call.get("equation")
    kept = [letter for letter in equation if letter.isalpha() and equation.count(letter) == 1]
    mixes_cases = len({letter.isupper() for letter in kept}) == 2
    if call.node.opset >= 28 or "->" in equation or not mixes_cases:
        return
    dots = "..." if "..." in equation else ""
    for order in (str.swapcase, str.lower):
        explicit = f"{equation}->{dots}{''.join(sorted(kept, key=order))}"
        yield _ORDER_OF_CAPITALS, [_einsum(call.with_setting("equation", explicit))]
    yield _ORDER_OF_CAPITALS, None


def _einsum_probes(context: ProbeContext) -> Iterator[Probe]:
    yield from _dot_hazards(context, {"equation": "ij,jk->ik"})
    if not is_main_variant(context):
        return
    for hazard, equations in _EQUATIONS.items():
        for equation in equations:
            terms = equation.replace(" ", "").partition("->")[0].replace("...", "..").split(",")
            yield Probe(hazard, [context.normal(*[3] * len(term)) for term in terms], {"equation": equation})
    operands = [context.normal(3, 1, 3, 3), context.normal(1, 3, 3, 3)]
    yield Probe("broadcast", operands, {"equation": "...ij,...jk->...ik"})
    operands = [context.normal(1, length, 12, HEAD) for length in (TOKENS, 35)]
    yield Probe(f"contraction,{REAL_SIZE}", operands, {"equation": "bihd,bjhd->bhij"})
    yield from generated_equations(context, 200)


def _det_probes(context: ProbeContext) -> Iterator[Probe]:
    yield Probe("ordinary", [Listed(context.normal(8, 3, 3))])
    # A zero on the diagonal needs a row swap, which changes the sign.
    matrices = [np.eye(3)[[1, 0, 2]], np.eye(3)[[1, 2, 0]], np.ones((3, 3))]
    yield Probe("pivoting", [Listed(context.cast(matrices))])
    if is_main_variant(context):
        for shape in ((1, 1), (2, 2), (7, 7), (3, 3, 3), (2, 1, 4, 4)):
            yield Probe("shapes", [Listed(context.normal(4, *shape))])
        for hazard, rows in hazard_rows(context, 3, 3):
            yield Probe(hazard, [Listed(rows)])


OPERATORS = (
    Operator(
        "MatMul",
        _matmul,
        SUM_BUDGET,
        with_large(_matmul_probes, large.matmul),
        spec=Spec(constraints=constraints.matmul),
        evaluation=Evaluation(naive=lambda call, p: p(p(call.x) @ p(call.wide(1))), cut=cuts.matmul),
        numerics=Numerics(sums_products=True),
        in_graphs=InGraphs(weight_matrix=True),
        fuzzing=ForFuzzing(draw="layers.matmul", ranks=(1, 2, 2, 2, 3, 3, 3, 4)),
    ),
    Operator(
        "Gemm",
        _gemm,
        SUM_BUDGET,
        _gemm_probes,
        spec=Spec(constraints=constraints.gemm),
        evaluation=Evaluation(naive=_naive_gemm, cut=cuts.gemm),
        numerics=Numerics(sums_products=True),
        in_graphs=InGraphs(weight_matrix=True),
        fuzzing=ForFuzzing(draw="layers.gemm", ranks=(2,), plainer=("MatMul",)),
    ),
    Operator(
        "Einsum",
        _einsum,
        SUM_BUDGET,
        _einsum_probes,
        spec=Spec(constraints=constraints.einsum, readings=_einsum_readings),
    ),
    Operator(
        "Det",
        _det,
        Budget("8n ULP of Hadamard's bound"),
        with_large(_det_probes, large.determinant),
        spec=Spec(constraints=constraints.determinant),
    ),
)
