"""Makes the graph that has a given number."""

import pkgutil
import random
from collections.abc import Collection, Sequence
from functools import cache, partial
from typing import cast

import numpy as np

from ovcheck.errors import InputError, SourceLocation
from ovcheck.fuzzing.bodies import all_nodes_of
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.graphs.builder import Builder
from ovcheck.fuzzing.graphs.chains import Chain, draw_chain, draw_sized_chain
from ovcheck.fuzzing.graphs.computed_sizes import compute_settings
from ovcheck.fuzzing.graphs.finishing import finished
from ovcheck.fuzzing.graphs.holders import HOLDERS, some_holder, write_holding
from ovcheck.fuzzing.graphs.mutations import mutate
from ovcheck.fuzzing.graphs.needless import add_needless_node, as_constant_nodes
from ovcheck.fuzzing.graphs.patterns import PATTERNS, Pattern
from ovcheck.fuzzing.graphs.probe_calls import pick_probe, probe_call, write_probe
from ovcheck.fuzzing.graphs.quantizing import quantize_pair
from ovcheck.fuzzing.graphs.record_calls import can_draw, data_positions, record_call
from ovcheck.fuzzing.nodes import Unfit, own_opset
from ovcheck.ir.schemas import schema_at, since_versions
from ovcheck.numerics import DType, dtypes
from ovcheck.numerics.dtypes import FLOAT16, FLOAT32, FLOAT64, INT32, INT64, UINT8
from ovcheck.operators.draws import Draw
from ovcheck.operators.draws.operands import INT8, dequantized
from ovcheck.operators.registry import operator, parse_op, recorded_operators
from ovcheck.text import listed

# Most rewrites are written for the opsets that exporters use most.
_OPSETS = (11, 12, 13, 13, 14, 16, 17, 17, 17, 18, 18, 19, 20, 21, 21, 22, 23, 24)
_DTYPES = (*[FLOAT32] * 13, FLOAT16, FLOAT16, FLOAT64, FLOAT64, FLOAT64, INT32, INT64)
_RANKS = (0, 1, 1, 1, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 3, 3, 4, 4, 4, 5)  # of an input; mostly those of models
# How often each feature comes. Each finds faults of its own, and takes time from the plain graphs.
_QUANTIZED = 0.12  # of graphs: in QDQ form
_PATTERN = 0.26  # of the other graphs: starting with a pattern
_SIZED = 0.1  # of the rest: an operator whose sizes are computed from shapes
_DYNAMIC = 0.12  # of graphs: with open dimensions
_DYNAMIC_IF_READ = 0.5  # of those that read a shape, which is otherwise folded into a constant
_COMPUTED = 0.1  # of any other graphs with a setting among their inputs: with that computed
_NEEDLESS = 0.06  # of chains: with a node that changes nothing
_NEEDLESS_IN_PATTERN = 0.25  # the same, of patterns
_CONSTANT_NODES = 0.03  # of graphs: with Constant nodes in place of initializers
_EMPTY = 0.015  # of inputs: with no elements
_SHOWN = 0.06  # of results: an output too, which a rewrite must then keep
_BRANCH = 0.06  # of results: with a second reader, which a rewrite must then serve too
_HOLDER = 0.1  # of chains, and of bodies: with control flow, a sequence or an optional
_PATTERN_INSIDE = 0.15  # of bodies: with a pattern, whose constants then lie in another scope
_KEEPING_SHAPE = ("Neg", "Relu", "Abs", "Identity", "Mul", "Add", "Cast")
_TRIES = 3  # for one node; more would mostly be spent on an operator that cannot take the tensor
_MOST_STARTS = 200  # for one graph; it only ends the search for named operators that do not go together


def can_fuzz(op: str) -> bool:
    """Whether it only holds, or its reference outvotes the runtimes and its probes show how to call it."""
    record = operator(op)
    return op in HOLDERS or (bool(record.probes) and record.evaluation.verified and record.fuzzing.on_numbers)


def _exists(op: str, opset: int) -> bool:
    schema = schema_at(op, own_opset(op, opset))
    return schema is not None and not schema.deprecated


def parse_operators(names: Sequence[str], excluded: Collection[str]) -> tuple[str, ...]:
    """The operators that a user names. Raises InputError unless one graph can have them all."""
    ops = tuple(sorted({parse_op(name, SourceLocation("fuzz")) for name in names}))
    for op in ops:
        if op in excluded:
            raise InputError(f"fuzz: {op} is both named and excluded. Remove one of the two.")
        if not operator(op).fuzzing.on_numbers:
            raise InputError(f"fuzz: {op} needs strings or maps, which no fuzzed graph has. Scan it instead.")
        if not can_fuzz(op):
            raise InputError(
                f"fuzz: {op} has no probes, so it cannot be fuzzed. Write a case for it instead."
            )
    if not opsets_with(ops):
        raise InputError(f"fuzz: no opset has all of {listed(ops)}. Fuzz them in separate runs.")
    return ops


@cache
def opsets_with(ops: tuple[str, ...]) -> list[int]:
    """The usual opsets that have all the operators, or else the last one that does."""
    usual = [opset for opset in _OPSETS if all(_exists(op, opset) for op in ops)]
    others = sorted({opset for op in ops for opset in since_versions(op)})
    return usual or [opset for opset in others if all(_exists(op, opset) for op in ops)][-1:]


@cache
def _takers(opset: int, dtype: DType) -> list[str]:
    """The operators that can be fuzzed on data of that dtype."""
    return [op for op in _every(opset) if data_positions(op, opset, dtype)]


@cache
def _every(opset: int) -> list[str]:
    """The operators that are fuzzed at that opset without being named."""
    usual = (op for op, record in recorded_operators().items() if not record.is_classical)
    return sorted(op for op in usual if can_fuzz(op) and _exists(op, opset) and op not in HOLDERS)


@cache
def _draw(op: str, opset: int) -> Draw | None:
    """What writes a call of the operator. None if only a probe tells how to call it."""
    if op in HOLDERS:
        return cast(Draw, _write_holder)
    draw = operator(op).fuzzing.draw
    if isinstance(draw, str):
        return cast(Draw, pkgutil.resolve_name(f"ovcheck.operators.draws.{draw}"))
    if draw is None and not operator(op).is_classical and can_draw(op, opset):
        return record_call
    return draw


def generate(
    seed: int, number: int, opset: int, named: Sequence[str] = (), excluded: Collection[str] = ()
) -> Draft:
    """The seed's graph of that number, with each named operator and no excluded one. Raises InputError."""
    rng = random.Random(f"{seed} {number}")
    for _ in range(1 + _MOST_STARTS):
        b = Builder(rng, opset, rng.choice(_DTYPES), excluded)
        with np.errstate(all="ignore"):
            _grow(b, named)
        ops = [node.op for node in all_nodes_of(b.nodes)]
        if len(ops) > 1 and set(named) <= set(ops) and set(ops).isdisjoint(excluded):
            draft = b.draft(dynamic=b.chance(_DYNAMIC_IF_READ if "Shape" in ops else _DYNAMIC))
            if not draft.declares_open_rank:
                return finished(draft, rng)
    if excluded:
        wanted = f"with {listed(named)} and " if named else ""
        raise InputError(
            f"fuzz: no valid graph {wanted}without the excluded operators was found. Exclude fewer."
        )
    raise InputError(
        f"fuzz: no valid graph with {listed(named)} was found. Name other operators, or write a case."
    )


def _grow(b: Builder, named: Sequence[str]) -> None:
    """Writes one graph: an input or a pattern, and then a chain of operators."""
    if b.chance(_QUANTIZED) and _exists("QuantizeLinear", b.opset):
        b.dtype = FLOAT32
        b.quantized = b.pick(UINT8, UINT8, INT8)
    chain = draw_chain(b.rng, named, quantized=b.quantized is not None)
    is_pattern = b.quantized is None and b.chance(_PATTERN)
    is_sized = not is_pattern and not named and b.chance(_SIZED)
    if is_sized:
        chain = draw_sized_chain(b.rng)
    if is_pattern:
        x = _start_with_pattern(b)
        if named:
            chain = [*named]
        elif b.chance(0.2):
            chain = chain[:1]
        elif b.chance(0.25):  # some fusions leave a pattern alone if its result is an output
            chain = ["Neg"]
        else:
            chain = []
    else:
        chain[0] = chain[0] or b.rng.choice(_every(b.opset))
        if b.chance(_HOLDER):
            chain.insert(b.rng.randrange(len(chain)), some_holder(b))
        x = _write_start(b, chain)
    for op in chain:
        x = extend(b, op, x, is_named=op in named) or x
    _write_as_exported(b, 1 if is_sized else _COMPUTED, _NEEDLESS_IN_PATTERN if is_pattern else _NEEDLESS)


def _write_as_exported(b: Builder, computed_share: float, needless_share: float) -> None:
    """Adds to the evaluated graph some of what exporters add. No result changes."""
    if b.chance(computed_share):
        compute_settings(b)
    if b.chance(needless_share):
        for _ in range(b.pick(1, 1, 1, 2)):
            add_needless_node(b)
    if b.chance(_CONSTANT_NODES):
        as_constant_nodes(b)


def extend(b: Builder, op: str | None, x: str | None, *, is_named: bool) -> str | None:
    """Tries to write the operator after `x`, and returns the result's name.

    An operator that the user named gets new inputs if it cannot take `x`.
    """
    result = None
    if x:
        if b.chance(_BRANCH):
            b.attempt(partial(_write_call, b, b.pick("Neg", "Relu", "Transpose", "Add", "Mul"), x))
        result = b.attempt(partial(_write_call, b, op, x), _TRIES)
    if not result and op and is_named and op not in HOLDERS:
        result = b.attempt(partial(_write_from_probe, b, op), _TRIES)
    if not result:
        return None
    if b.chance(_SHOWN):
        b.shown.append(result)
    return _maybe_quantize(b, result)


def _add_input(b: Builder, rank: int) -> str:
    """Adds an input of that rank, and names its floats: in a QDQ graph, those that are dequantized."""
    shape = list(b.sizes(rank))
    if shape and b.chance(_EMPTY):
        shape[b.rng.randrange(rank)] = 0
    if b.quantized is not None and b.chance(0.6):
        result = dequantized(b, shape, b.quantized, constant=False)
        b.evaluate()
        return result
    return _maybe_quantize(b, b.give(b.data(shape, b.dtype, positive=b.chance(0.2)), constant=False))


def _write_start(b: Builder, chain: Chain) -> str | None:
    """Writes an input that suits the chain, and returns the name of the tensor to go on from.

    If the first operator can only be called from a probe, writes that call and takes it off the chain.
    """
    first = chain[0]
    if first and _exists(first, b.opset) and not _draw(first, b.opset):
        del chain[0]
        if result := b.attempt(partial(_write_from_probe, b, first), _TRIES):
            return _maybe_quantize(b, result)
        chain.insert(0, first)
    return b.attempt(partial(_add_input, b, b.pick(*_ranks_for(chain))))


def _ranks_for(chain: Chain) -> tuple[int, ...]:
    """The input ranks of the chain's first operator that limits its ranks, or else the usual ranks."""
    for op in chain:
        if op and (ranks := operator(op).fuzzing.ranks):
            return ranks
    return _RANKS


def _write_from_probe(b: Builder, op: str) -> str:
    """Writes a call on new inputs of a probe's shapes, often behind a node that keeps the shape."""
    call = pick_probe(b, op)
    data = call.data
    if data is None:
        return write_probe(b, call, x=None)
    if dtypes.is_float(data.dtype) and dtypes.is_float(b.dtype) and data_positions(op, b.opset, b.dtype):
        data = data.astype(b.dtype)
    x = b.give(data, constant=False)
    if b.chance(0.5):
        x = b.attempt(partial(_write_call, b, b.pick(*_KEEPING_SHAPE), x)) or x
    return write_probe(b, call, x)


def _write_call(b: Builder, op: str | None, x: str) -> str:
    """Writes a call on the tensor: of the operator, or for None of any that takes it."""
    b.dtype = b.values[x].dtype
    if op is None:
        if not (takers := _takers(b.opset, b.dtype)):
            raise Unfit
        op = b.rng.choice(takers)
    b.require(_exists(op, b.opset))
    if op not in HOLDERS:
        b.require(operator(op).in_graphs.makes_constant or data_positions(op, b.opset, b.dtype))
    draw = _draw(op, b.opset) or probe_call
    return draw(b, op, x)


def _write_holder(b: Builder, op: str, x: str) -> str:
    return write_holding(b, op, x, partial(_write_inside, b))


def _write_inside(b: Builder, x: str) -> str:
    """Writes and evaluates what a body does with a tensor: a pattern, a short chain, or a further body."""
    result: str | None = x
    if b.chance(_PATTERN_INSIDE) and b.values[x].dtype == FLOAT32:
        result = b.attempt(partial(_write_mutated, b, _some_pattern(b), x))
    elif b.chance(_HOLDER):
        result = extend(b, some_holder(b), x, is_named=False)
    else:
        for op in draw_chain(b.rng, (), quantized=False)[: b.pick(1, 1, 2, 3)]:
            result = extend(b, op, result, is_named=False) or result
    if not result or result == x:
        raise Unfit
    return result


def _maybe_quantize(b: Builder, x: str) -> str:
    """In a QDQ graph, mostly writes a quantize pair or two after `x`. Returns the name to read next."""
    if b.quantized is None:
        return x
    pairs = [b.chance(0.9), b.chance(0.05)].count(True)
    for _ in range(pairs):
        if b.values[x].dtype == FLOAT32:
            x = b.attempt(partial(quantize_pair, b, x)) or x
    return x


def _some_pattern(b: Builder) -> Pattern:
    (pattern,) = b.rng.choices(PATTERNS, [item.weight_at(b.opset) for item in PATTERNS])
    return pattern


def _start_with_pattern(b: Builder) -> str | None:
    """Writes an input and a pattern on it, and names the result. None if that fails."""
    pattern = _some_pattern(b)
    if not pattern.takes(b.dtype):
        b.dtype = FLOAT32
    x = b.attempt(partial(_add_input, b, b.pick(*pattern.ranks)))
    if not x:
        return None
    if b.chance(0.15):
        x = b.attempt(partial(_write_call, b, b.pick("Transpose", "Cast", "Add", "MatMul", "Relu"), x)) or x
    return b.attempt(partial(_write_mutated, b, pattern, x), _TRIES)


def _write_mutated(b: Builder, pattern: Pattern, x: str) -> str:
    """Writes the pattern on the tensor, mostly with a mutation or two."""
    b.dtype = b.values[x].dtype
    if len(b.shape(x)) < min(pattern.ranks):
        raise Unfit
    result = pattern.write(b, x)
    for _ in range(b.pick(*pattern.mutations)):
        mutate(b, b.shape(x))
    return result
