"""Candidate table rows for one block of points, kept as columns until a row is wanted."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ovcheck import reference
from ovcheck.engine.expected import ExpectedBlock
from ovcheck.engine.judge_block import JudgedBlock, Outcomes
from ovcheck.engine.mismatches import ELEMENT_KINDS
from ovcheck.judge.truth import Truth
from ovcheck.judge.verdict import FIRST_FAULT, Verdict, ulp_error
from ovcheck.numerics import Array, containers, dtypes
from ovcheck.numerics.simulated import Precision
from ovcheck.numerics.slices import Index, highest
from ovcheck.plan.points import Block
from ovcheck.results.kinds import FindingKind
from ovcheck.results.remarks import Detail, Remark
from ovcheck.results.report import Cell, Number, Row
from ovcheck.results.values import example_values, leading_values, plain, plain_ulp
from ovcheck.text import show

_ELEMENT_ROWS = 64  # a case of one point gets a row an element, up to this many
# These keep the input column narrow, at the price of showing less of a point.
INLINE_ELEMENTS = 4  # inputs with no more elements are written out in full
_LABEL_TENSORS = 2  # of larger inputs, this many show their first values
_LABEL_CHARACTERS = 20  # for the first values of those inputs together
# A cell's code indexes this list: the verdicts, then the mismatches of a whole call.
_CALL_KINDS = [kind.value for kind in FindingKind if kind not in ELEMENT_KINDS]
_CELL_WORDS = [*(verdict.name.lower() for verdict in Verdict), *_CALL_KINDS, "dtype", "unchecked"]
_DTYPE = _CELL_WORDS.index("dtype")
_UNCHECKED = _CELL_WORDS.index("unchecked")
# Scores for how much an element deserves a row. Its error adds less than 1, and so only breaks ties.
_SPECIAL_VALUE_INTEREST = 2.0
_MISMATCH_INTEREST = 3.0  # a mismatch outranks any special value


@dataclass(frozen=True)
class RowCandidates:
    """Candidate rows for one output of one block, as columns of numbers."""

    expected: ExpectedBlock
    output: str
    points: Array  # each row's position in the block
    elements: Array  # and its flat position in that point's output
    references: Mapping[str, Array]  # "stable", and each naive precision
    got: Mapping[str, tuple[Array, Array] | None]  # values and errors, by target
    codes: Mapping[str, Array]  # positions in _CELL_WORDS, by target

    def findings(self) -> Array:
        """A mask of the rows in which some target is wrong."""
        mismatches = [(code >= FIRST_FAULT) & (code != _UNCHECKED) for code in self.codes.values()]
        return np.asarray(np.any(mismatches, axis=0))

    def special_values(self) -> list[Array]:
        """For each column of values: 0 for a finite number, 1 for NaN, 2 for Inf and 3 for -Inf."""
        columns = [*self.references.values(), *(pair[0] for pair in self.got.values() if pair)]
        floats = [column for column in columns if dtypes.is_float(column.dtype)]
        return [np.isnan(column) + 2 * (column == np.inf) + 3 * (column == -np.inf) for column in floats]

    def likeness(self) -> Array:
        """Codes for each row's sign, mismatches and special values. Neighbours with equal codes may fold."""
        mismatches = [np.where(code >= FIRST_FAULT, code, 0) for code in self.codes.values()]
        swept = self.expected.block.swept
        values = np.zeros(len(self.points)) if swept is None else swept[self.points]
        sign = (values < 0) + 2 * (values != values)
        return np.stack([sign, *mismatches, *self.special_values()], axis=1).astype(np.uint8)

    def row(self, at: int) -> Row:
        cells = {label: self._cell(label, at) for label in self.got}
        verdicts = [cell.verdict for cell in cells.values()]
        truth = self.expected.truths.get(self.output)
        is_undefined = "undefined" in verdicts or (truth and truth.wholly_undefined)
        references = {}
        if not is_undefined:
            references = {name: _shown(column[at]) for name, column in self.references.items()}
        stable = references.pop("stable", None)
        finding = any(verdict in (*ELEMENT_KINDS, *_CALL_KINDS) for verdict in verdicts)
        return Row(self.label(at), stable, references, cells, finding, self._element_name(at))

    def _cell(self, label: str, at: int) -> Cell:
        code = int(self.codes[label][at])
        if code == _DTYPE:
            return Cell(None, FindingKind.SHAPE.value, wrong_dtype=True)
        columns = self.got[label]
        if columns is None or code > max(Verdict):
            return Cell(None, _CELL_WORDS[code])
        values, errors = columns
        has_error = code != Verdict.UNDEFINED and np.isfinite(errors[at])
        return Cell(_shown(values[at]), _CELL_WORDS[code], plain_ulp(errors[at]) if has_error else None)

    @property
    def _shape(self) -> tuple[int, ...]:
        """The shape of one point's output."""
        truth = self.expected.truths.get(self.output)
        return truth.value.shape[1:] if truth else ()

    def _element_name(self, at: int) -> str:
        """Such as "y[0,2]". It leaves out the name of an only output, and the index of an only element."""
        name = self.output if len(self.expected.block.output_names) > 1 else ""
        if math.prod(self._shape) <= 1:
            return name
        index = np.unravel_index(self.elements[at], self._shape)
        return f"{name}[{','.join(str(position) for position in index)}]"

    def label(self, at: int) -> str:
        """The text of a row's input column."""
        block, experiment = self.expected.block, self.expected.experiment
        point = int(self.points[at])
        if block.swept is not None:
            text = show(plain(block.swept[point]))
        else:
            several = experiment.points.count > 1
            text = _describe(block.point(point), self._shape, int(self.elements[at]), numbered=several)
        return f"{experiment.probe}: {text}" if experiment.probe else text


def _shown(value: object) -> Number:
    """One element as a row holds it. A string is in quotes."""
    shown: Number = example_values(np.asarray(value))
    return shown


def _operand(tensor: Array, shape: tuple[int, ...], element: int) -> Array | None:
    """The value that broadcasts to an element of an output of this shape.

    None if the tensor does not broadcast to that shape, which can happen with an input of a graph.
    """
    if tensor.size == 1:
        return np.asarray(tensor.flat[0])
    try:
        return np.asarray(np.broadcast_to(tensor, shape).flat[element])
    except (ValueError, IndexError):
        return None


def _describe(block: Block, shape: tuple[int, ...], element: int, *, numbered: bool) -> str:
    """A block of one point in short: the operands of that element, or its inputs, or how they begin."""
    every = {name: containers.elements(tensor) for name, tensor in block.tensors.items()}
    tensors = [tensor for name, tensor in every.items() if name not in block.constants]
    if all(record.numerics.elementwise for record in reference.records(block.subject)):
        tensors = list(every.values())
        operands = [_operand(tensor, shape, element) for tensor in tensors]
        texts = [show(example_values(operand)) for operand in operands if operand is not None]
        if len(texts) == len(tensors):
            return ", ".join(texts)
    if tensors and sum(tensor.size for tensor in tensors) <= INLINE_ELEMENTS:
        return ", ".join(show(example_values(tensor)) for tensor in tensors)
    start = _start_of(tensors or list(every.values()))
    # Points may differ only in what is left out, so each keeps its number.
    return f"{start} #{block.indices[0]}" if numbered else start


def _start_of(tensors: Sequence[Array]) -> str:
    """The first values of the first tensors."""
    shown = tensors[:_LABEL_TENSORS]
    texts = []
    for tensor in shown:
        if tensor.ndim:
            texts.append(leading_values(map(_shown, tensor.flat), _LABEL_CHARACTERS // len(shown)))
        else:
            texts.append(show(example_values(tensor)))
    if len(tensors) > len(shown):
        texts.append("...")
    return ", ".join(texts) or "no input"


def _naive_columns(expected: ExpectedBlock, output: str) -> dict[str, Array]:
    """What the naive formula gives in the output's float type and in float32, by the type's name."""
    block, truth = expected.block, expected.truths[output]
    if not dtypes.is_float(truth.dtype):
        return {}
    columns = {}
    for dtype in dict.fromkeys((truth.dtype, dtypes.FLOAT32)):
        stack = reference.naive(block.subject, block.stacks, Precision(dtype)).get(output)
        if stack is not None and stack.shape[1:] == truth.value.shape[1:]:
            columns[dtype.name] = np.broadcast_to(stack, truth.value.shape)
    return columns


def _call_code(kind: FindingKind, message: Remark | None) -> int:
    """The cell's code for a mismatch of a whole call."""
    if (
        message
        and message.code is Detail.OTHER_LAYOUT
        and message.named["shape"] == message.named["true_shape"]
    ):
        return _DTYPE
    return _CELL_WORDS.index(kind)


def row_candidates(expected: ExpectedBlock, output: str, outcomes: Outcomes) -> RowCandidates:
    """One candidate for each point of the block, or for several elements of a case's only point."""
    truth = expected.truths.get(output)
    if truth is None or not truth.value.size:
        return _candidates_without_values(expected, output, outcomes)
    naive = _naive_columns(expected, output)
    results = [(item.got[output], item.verdicts[output]) for item in outcomes.values() if output in item.got]
    is_only_point = expected.experiment.points.count == 1
    points, elements = _choose_elements(truth, list(naive.values()), results, each_element=is_only_point)
    shape = truth.value.shape
    index = np.unravel_index(points * math.prod(shape[1:]) + elements, shape)
    truth = truth.take(index)
    references = {"stable": truth.rounded(), **{name: stack[index] for name, stack in naive.items()}}
    got: dict[str, tuple[Array, Array] | None] = {}
    codes = {}
    unchecked = np.full(len(points), _UNCHECKED)
    for target, outcome in outcomes.items():
        if output in outcome.got:
            values = outcome.got[output][index]
            got[target.label] = (values, ulp_error(values, truth))
            code = np.where(outcome.compared[output][points], outcome.verdicts[output][index], unchecked)
            if outcome.too_wide:
                code = np.where(outcome.judged[points], code, _UNCHECKED)
        else:
            got[target.label] = None
            code = unchecked
        codes[target.label] = _with_call_faults(code, outcome, output, points)
    return RowCandidates(expected, output, points, elements, references, got, codes)


def _candidates_without_values(expected: ExpectedBlock, output: str, outcomes: Outcomes) -> RowCandidates:
    """For an output that is empty or has no truth. Its rows can only show mismatches of whole calls."""
    points = np.arange(expected.block.count)
    unchecked = np.full(len(points), _UNCHECKED)
    codes = {
        target.label: _with_call_faults(unchecked, outcome, output, points)
        for target, outcome in outcomes.items()
    }
    return RowCandidates(
        expected,
        output,
        points,
        elements=np.zeros_like(points),
        references={},
        got=dict.fromkeys(codes),
        codes=codes,
    )


def _with_call_faults(codes: Array, outcome: JudgedBlock, output: str, points: Array) -> Array:
    """The codes of those points, where a mismatch of a whole call takes the place of an element's verdict."""
    for mismatch in outcome.mismatches:
        if mismatch.kind not in ELEMENT_KINDS and mismatch.output in ("", output):
            codes = np.where(mismatch.points[points], _call_code(mismatch.kind, mismatch.message), codes)
    return codes


def _choose_elements(
    truth: Truth, naive: Sequence[Array], results: Sequence[tuple[Array, Array]], *, each_element: bool
) -> tuple[Array, Array]:
    """The point and the element of each row. A mismatch tells most, then a special value, then a large error.

    `results` has each target's values and verdicts. With `each_element`, the only point gets several rows.
    """
    shape = truth.value.shape
    count = shape[0]
    if truth.value.size == count:
        return np.arange(count), np.zeros(count, int)

    def interest(at: Index) -> Array:
        part = truth.part(at)
        is_special = np.zeros(part.value.shape, bool)
        if dtypes.is_float(truth.dtype):
            for values in [part.rounded(), *(one[at] for one in naive), *(got[at] for got, _ in results)]:
                is_special |= ~np.isfinite(values)
        most = _SPECIAL_VALUE_INTEREST * is_special
        for got, verdicts in results:
            is_fault = verdicts[at] >= int(FIRST_FAULT)
            closeness = 1 / (1 + ulp_error(got[at], part))
            most = np.maximum(most, _MISMATCH_INTEREST * is_fault + 1 - closeness)
        return np.asarray(most)

    if each_element:
        elements = np.sort(highest(shape, interest, _ELEMENT_ROWS)[0])
        return np.zeros(len(elements), int), elements
    return np.arange(count), highest(shape, interest)[:, 0]
