"""Candidate table rows for one block of points, kept as columns until a row is wanted."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ovcheck import reference
from ovcheck.engine.expected import ExpectedBlock
from ovcheck.engine.judge_block import ELEMENT_KINDS, Outcomes
from ovcheck.judge.truth import Truth
from ovcheck.judge.verdict import FIRST_FAULT, Verdict, ulp_error
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.simulated import Precision
from ovcheck.numerics.slices import Index, highest
from ovcheck.plan.points import Block
from ovcheck.results.kinds import FindingKind
from ovcheck.results.remarks import Detail, Remark
from ovcheck.results.report import Cell, Row
from ovcheck.results.values import leading_values, plain, plain_tensor, plain_ulp
from ovcheck.text import show

_ELEMENT_ROWS = 64  # a case of one point gets a row an element, up to this many
INLINE_ELEMENTS = 4
_LABEL_TENSORS, _LABEL_CHARACTERS = 2, 20
# A cell's code indexes this list: the verdicts, then the faults of a whole call.
_CALL_KINDS = [kind.value for kind in FindingKind if kind not in ELEMENT_KINDS]
_CELL_WORDS = [*(verdict.name.lower() for verdict in Verdict), *_CALL_KINDS, "dtype", "unchecked"]
_DTYPE, _UNCHECKED = _CELL_WORDS.index("dtype"), _CELL_WORDS.index("unchecked")


@dataclass(frozen=True)
class RowCandidates:
    """Candidate rows for one output of one block, as columns of numbers."""

    expected: ExpectedBlock
    output: str
    points: Array
    elements: Array
    references: Mapping[str, Array]  # "stable", and each naive precision
    got: Mapping[str, tuple[Array, Array] | None]  # values and errors, by target
    codes: Mapping[str, Array]

    def findings(self) -> Array:
        faults = [(code >= FIRST_FAULT) & (code != _UNCHECKED) for code in self.codes.values()]
        return np.asarray(np.any(faults, axis=0))

    def classes(self) -> list[Array]:
        """For each column of values: 0 for a finite number, or a code for the special value."""
        columns = [*self.references.values(), *(pair[0] for pair in self.got.values() if pair)]
        floats = [column for column in columns if dtypes.is_float(column.dtype)]
        return [np.isnan(column) + 2 * (column == np.inf) + 3 * (column == -np.inf) for column in floats]

    def likeness(self) -> Array:
        """Neighbouring rows fold when this is equal, and no point between them is left out."""
        faults = [np.where(code >= FIRST_FAULT, code, 0) for code in self.codes.values()]
        swept = self.expected.block.swept
        values = np.zeros(len(self.points)) if swept is None else swept[self.points]
        sign = (values < 0) + 2 * (values != values)
        return np.stack([sign, *faults, *self.classes()], axis=1).astype(np.uint8)

    def row(self, at: int) -> Row:
        references = {name: plain(column[at]) for name, column in self.references.items()}
        cells = {}
        for label, pair in self.got.items():
            code = int(self.codes[label][at])
            if pair and code <= max(Verdict):
                error = pair[1][at] if code != Verdict.UNDEFINED else np.inf
                ulp = plain_ulp(error) if np.isfinite(error) else None
                cells[label] = Cell(plain(pair[0][at]), _CELL_WORDS[code], ulp)
            elif code == _DTYPE:
                cells[label] = Cell(None, FindingKind.SHAPE.value, wrong_dtype=True)
            else:
                cells[label] = Cell(None, _CELL_WORDS[code])
        stable = references.pop("stable", None)
        truth = self.expected.truths.get(self.output)
        if (truth and truth.wholly_undefined) or any(cell.verdict == "undefined" for cell in cells.values()):
            stable, references = None, {}
        finding = any(cell.verdict in (*ELEMENT_KINDS, *_CALL_KINDS) for cell in cells.values())
        return Row(self.label(at), stable, references, cells, finding, self._element_name(at))

    @property
    def _shape(self) -> tuple[int, ...]:
        truth = self.expected.truths.get(self.output)
        return truth.value.shape[1:] if truth else ()

    def _index(self, at: int) -> tuple[int, ...]:
        shape = self._shape
        return tuple(map(int, np.unravel_index(self.elements[at], shape))) if np.prod(shape) > 1 else ()

    def _element_name(self, at: int) -> str:
        name = self.output if len(self.expected.block.output_names) > 1 else ""
        return name + (str(list(self._index(at))).replace(" ", "") if self._index(at) else "")

    def label(self, at: int) -> str:
        block, point, probe = self.expected.block, int(self.points[at]), self.expected.experiment.probe
        several = self.expected.experiment.points.count > 1
        text = (
            show(plain(block.swept[point]))
            if block.swept is not None
            else _describe(block.point(point), self._shape, int(self.elements[at]), numbered=several)
        )
        return f"{probe}: {text}" if probe else text


def _operand(tensor: Array, shape: tuple[int, ...], element: int) -> Array | None:
    """What broadcasts to an element of an output of this shape. In a graph, an input need not fit."""
    try:
        return np.asarray(
            tensor.flat[0] if tensor.size == 1 else np.broadcast_to(tensor, shape).flat[element]
        )
    except (ValueError, IndexError):
        return None


def _describe(block: Block, shape: tuple[int, ...], element: int, *, numbered: bool) -> str:
    tensors = [tensor for name, tensor in block.tensors.items() if name not in block.constants]
    records = reference.records(block.subject)
    if all(record.elementwise for record in records):
        tensors = list(block.tensors.values())
        operands = [item for tensor in tensors if (item := _operand(tensor, shape, element)) is not None]
        if len(operands) == len(tensors):
            return ", ".join(show(plain(operand[()])) for operand in operands)
    if tensors and sum(tensor.size for tensor in tensors) <= INLINE_ELEMENTS:
        return ", ".join(show(plain_tensor(tensor)) for tensor in tensors)
    # Points may differ only in what is left out, so each keeps its number.
    return _start_of(tensors or list(block.tensors.values())) + f" #{block.indices[0]}" * numbered


def _start_of(tensors: Sequence[Array]) -> str:
    shown = tensors[:_LABEL_TENSORS]
    texts = [
        leading_values(map(plain, tensor.flat), _LABEL_CHARACTERS // len(shown))
        if tensor.ndim
        else show(plain(tensor))
        for tensor in shown
    ]
    return ", ".join(texts + ["..."] * (len(tensors) > len(shown))) or "no input"


def _naive_columns(expected: ExpectedBlock, output: str) -> dict[str, Array]:
    block, truth = expected.block, expected.truths[output]
    columns = {}
    for dtype in dict.fromkeys((truth.dtype, dtypes.FLOAT32)) if dtypes.is_float(truth.dtype) else ():
        stack = reference.naive(block.subject, block.stacks, Precision(dtype)).get(output)
        if stack is not None and stack.shape[1:] == truth.value.shape[1:]:
            columns[dtype.name] = np.broadcast_to(stack, truth.value.shape)
    return columns


def _call_code(kind: FindingKind, message: Remark | None) -> int:
    if message and message.code is Detail.OTHER_LAYOUT:
        _, shape, _, true_shape = message.details
        if shape == true_shape:
            return _DTYPE
    return _CELL_WORDS.index(kind)


def row_candidates(expected: ExpectedBlock, output: str, outcomes: Outcomes) -> RowCandidates:
    count, truth = expected.block.count, expected.truths.get(output)
    points, elements = np.arange(count), np.zeros(count, int)
    references: dict[str, Array] = {}
    compared: Outcomes = {}
    if truth and truth.value.size:
        compared = {target: outcome for target, outcome in outcomes.items() if output in outcome.got}
        naive = _naive_columns(expected, output)
        results = [(outcome.got[output], outcome.verdicts[output]) for outcome in compared.values()]
        points, elements = _choose(
            truth, list(naive.values()), results, expected.experiment.points.count == 1
        )
        shape = truth.value.shape
        index = np.unravel_index(points * math.prod(shape[1:]) + elements, shape)
        truth = truth.take(index)
        references = {"stable": truth.rounded(), **{name: stack[index] for name, stack in naive.items()}}
    got_columns: dict[str, tuple[Array, Array] | None] = {}
    codes = {}
    for target, outcome in outcomes.items():
        code = np.full(len(points), _UNCHECKED)
        got_columns[target.label] = None
        if truth and target in compared:
            values, verdicts = outcome.got[output][index], outcome.verdicts[output][index]
            got_columns[target.label] = (values, ulp_error(values, truth))
            code = np.where(outcome.compared[output][points], verdicts, code)
            if outcome.too_wide:
                code = np.where(outcome.judged[points], code, _UNCHECKED)
        for fault in outcome.faults:
            if fault.kind not in ELEMENT_KINDS and fault.output in ("", output):
                code = np.where(fault.points[points], _call_code(fault.kind, fault.message), code)
        codes[target.label] = code
    return RowCandidates(expected, output, points, elements, references, got_columns, codes)


def _choose(
    truth: Truth, naive: Sequence[Array], results: Sequence[tuple[Array, Array]], each_element: bool
) -> tuple[Array, Array]:
    """Each point's most telling element: a fault, else a special value, else the largest error.

    `results` has each target's values and verdicts.
    """
    shape = truth.value.shape
    if truth.value.size == (count := shape[0]):
        return np.arange(count), np.zeros(count, int)

    def interest(at: Index) -> Array:
        own = truth.part(at)
        most = 2.0 * ~np.isfinite(own.rounded())
        for values in (*naive, *(got for got, _ in results)):
            most = np.maximum(most, 2.0 * ~np.isfinite(values[at]))
        for got, verdicts in results:
            most = np.maximum(
                most, 3.0 * (verdicts[at] >= int(FIRST_FAULT)) + 1 - 1 / (1 + ulp_error(got[at], own))
            )
        return np.asarray(most)

    if each_element:
        elements = np.sort(highest(shape, interest, _ELEMENT_ROWS)[0])
        return np.zeros(len(elements), int), elements
    return np.arange(count), highest(shape, interest)[:, 0]
