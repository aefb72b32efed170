"""Takes one trait after another from a failing call, and notes the cures (docs/judging/faults.md)."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ovcheck.engine.findings.stray_memory import is_filler
from ovcheck.fuzzing import shrink
from ovcheck.fuzzing.candidates.plainer_nodes import fewer_settings
from ovcheck.fuzzing.candidates.plainer_tensors import as_type, data_of, smaller_shapes
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.symptom import CRASH, WRONG, Symptom
from ovcheck.numerics import DType
from ovcheck.numerics.dtypes import FLOAT32
from ovcheck.operators.registry import operator
from ovcheck.operators.signature import setting_inputs
from ovcheck.results.kinds import FindingKind
from ovcheck.results.trigger import Need
from ovcheck.roots import changes
from ovcheck.roots.drafts import (
    is_lone,
    same_numbers,
    same_results,
)
from ovcheck.roots.other_operators import related_operators
from ovcheck.roots.outcome import gives_the_same
from ovcheck.roots.settings import (
    NodeSetting,
    each_with_an_earlier_choice,
    each_with_zeros_at,
    each_without_one_setting,
    missing_inputs,
    optional_settings,
    without_setting,
)
from ovcheck.roots.smallest import SmallestCall

_INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (64, 32, 16, 8)]


@dataclass
class Shown:
    """What the experiments have shown of the smallest failing call."""

    needs: list[Need] = field(default_factory=list)
    dtypes: list[DType] = field(default_factory=list)  # in whose place float32 has no such fault
    # The first integer dtype with the very same fault, if one of those is an integer.
    like_integer: DType | None = None
    fed: list[str] = field(default_factory=list)  # names of the draft's tensors
    missing: list[int] = field(default_factory=list)  # positions among a lone node's inputs
    cures: list[NodeSetting] = field(default_factory=list)  # without any one of these, the fault is gone
    ignored: NodeSetting | None = None  # the only one of those, if it makes no difference to the provider
    unwritten: bool = False
    like: str = ""  # the first related operator that has the very same fault
    any_sizes: bool | None = None  # whether other sizes have the fault too; None if none could be tried

    @property
    def explains(self) -> bool:
        """Whether it tells what sets the call apart from those that are right."""
        return bool(self.cures or self.needs or self.fed or self.missing)


class TriggerSearch:
    """Takes traits from a failing call, and keeps what that has shown."""

    def __init__(self, call: SmallestCall) -> None:
        self._call = call
        self.shown = Shown()
        self.own_choices: dict[
            str, dict[str, str]
        ] = {}  # by a node's first output; the draft has earlier ones

    @property
    def draft(self) -> Draft:
        return self._call.draft

    @property
    def symptom(self) -> Symptom | None:
        return self._call.symptom

    def find_the_trigger(self) -> None:
        """Takes each trait from the call in turn, and notes those that the fault needs."""
        self._call.shrink(each_without_one_setting, fewer_settings)
        self._try_earlier_choices()
        self._try_float32()
        self._try(changes.OF_THE_CALL)
        self._try(changes.OF_EXTREME_VALUES, only_one=True)
        self._call.shrink(each_without_one_setting)
        if is_lone(self.draft):
            self._try_constant_sizes()
            self._try_other_integers()
        self._note_what_is_seen()
        self._note_the_cures()
        if is_lone(self.draft) and not self.shown.explains:
            self._try_missing_inputs()
        if self.symptom == WRONG and not (self.shown.needs or self.shown.missing or self.shown.ignored):
            self._try_ordinary_values()
        if not self.shown.explains and self.symptom != CRASH:
            self.shrink_the_data()
        if is_lone(self.draft):
            self._try_related_operators()

    def try_other_sizes(self) -> None:
        resized = shrink.if_valid(partial(changes.at_other_sizes, self.draft))
        if resized and (result := self._call.result(resized)).judged:
            self.shown.any_sizes = result.symptom == self.symptom

    def shrink_the_data(self) -> None:
        self._try_one_element()
        self._call.shrink(smaller_shapes)

    def _needs_what_goes_with(self, change: Callable[[], Draft]) -> bool:
        """Whether the change is valid and loses the fault. A change that does not lose it is kept."""
        candidate = shrink.if_valid(change)
        if candidate is None:
            return False
        return not self._call.offer(candidate) and self._call.runner.takes(candidate)

    def _try_earlier_choices(self) -> None:
        """Takes the first choice that the provider does not tell from the call's own, for the id."""
        for other in shrink.valid(each_with_an_earlier_choice(self.draft)):
            if self._call.is_wrong_alike(other):
                for called, node in zip(self.draft.nodes, other.nodes, strict=True):
                    names = operator(called.op).spec.choices.keys() & called.attributes.keys()
                    self.own_choices[node.outputs[0]] = {name: called.attributes[name] for name in names}
                self._call.take(other)
                return

    def _try(self, by_need: Mapping[Need, changes.Change], *, only_one: bool = False) -> None:
        for need, change in by_need.items():
            if self._needs_what_goes_with(partial(change, self.draft)):
                self.shown.needs.append(need)
                if only_one:
                    return

    def _try_ordinary_values(self) -> None:
        """Notes the first kind of values that the fault needs, and keeps the draft as it is."""
        for need, change in changes.OF_ORDINARY_VALUES.items():
            changed = shrink.if_valid(partial(change, self.draft))
            if changed and self._call.result(changed).is_right:
                self.shown.needs.append(self._narrowed(need))
                return

    def _narrowed(self, need: Need) -> Need:
        """Tells a quantized product that overflows in its sum from one that is wrong for any large value."""
        if need is Need.LARGE and is_lone(self.draft):
            changed = shrink.if_valid(partial(changes.only_the_largest_term, self.draft))
            if changed and self._call.result(changed).is_right:
                return Need.LARGE_PAIR
        return need

    def _try_one_element(self) -> None:
        outputs = self._call.result(self.draft).outputs
        if is_lone(self.draft) and outputs:
            element = shrink.if_valid(partial(changes.only_the_worst_element, self.draft, outputs[0]))
            if element:
                self._call.offer(element)

    def _try_float32(self) -> None:
        tensors = [*data_of(self.draft).values(), *(self.draft.values[name] for name in self.draft.truths)]
        for dtype in dict.fromkeys(tensor.dtype for tensor in tensors if tensor.dtype != FLOAT32):
            plain = shrink.if_valid(partial(as_type, self.draft, dtype, FLOAT32))
            # A provider has kernels for only some mixes of dtypes, so a refusal tells nothing.
            if plain and not self._call.offer(plain) and self._call.result(plain).judged:
                self.shown.dtypes.append(dtype)

    def _try_other_integers(self) -> None:
        """Looks for the first integer dtype that has the very same fault, or may have it."""
        needed = next((dtype for dtype in self.shown.dtypes if dtype in _INTEGERS), None)
        if needed is None:
            return
        self.shown.like_integer = needed
        for dtype in _INTEGERS[: _INTEGERS.index(needed)]:
            other = shrink.if_valid(partial(as_type, self.draft, needed, dtype))
            if other is None:
                continue
            if same_numbers(self.draft, other):
                may_be_alike = self._call.has_the_fault(other)
            else:  # the call wraps round in one of them, so the experiment tells nothing
                may_be_alike = dtype.itemsize >= needed.itemsize
            if may_be_alike:
                self.shown.like_integer = dtype
                return

    def _try_constant_sizes(self) -> None:
        """Makes constants of a lone node's sizes and indices."""
        sizes = [name for name in setting_inputs(self.draft.nodes[0]) if name in self.draft.fed]
        stored = partial(self.draft.changed, constants={*self.draft.constants, *sizes})
        if 0 < len(sizes) < len(self.draft.fed) and self._needs_what_goes_with(stored):
            self.shown.fed = sizes

    def _note_what_is_seen(self) -> None:
        """Notes the traits that no valid change takes away."""
        outputs = self._call.result(self.draft).outputs or []
        self.shown.unwritten = any(item.size and is_filler(item).all() for item in outputs)
        if is_lone(self.draft) and not self._call.steady and changes.passes_its_input_on(self.draft):
            self.shown.needs.append(Need.NO_CHANGE)
        if len(self.draft.nodes) > 1 and changes.has_constant_output(self.draft):
            self.shown.needs.append(Need.CONSTANT_OUTPUT)
        elif len(self.draft.nodes) > 1 and changes.has_unused_input(self.draft):
            self.shown.needs.append(Need.UNUSED_INPUT)

    def _note_the_cures(self) -> None:
        """Notes the settings without which the fault is gone, and one that the provider ignores."""
        results = []
        for setting in optional_settings(self.draft):
            without = shrink.if_valid(partial(without_setting, self.draft, setting))
            if without and (result := self._call.result(without)).is_right:
                self.shown.cures.append(setting)
                results.append(result)
        is_only_cure = len(results) == 1 and is_lone(self.draft) and not self.shown.needs
        if is_only_cure and gives_the_same(self._call.result(self.draft), results[0]):
            self.shown.ignored = self.shown.cures[0]

    def _try_missing_inputs(self) -> None:
        """Gives zeros for one missing input after another, where that changes no right result."""
        draft = self.draft
        added = []
        for position in missing_inputs(draft.nodes[0]):
            candidates = shrink.valid(each_with_zeros_at(draft, position))
            fuller = next((item for item in candidates if same_results(draft, item)), None)
            if fuller is None:
                continue
            draft = fuller
            added.append(position)
            result = self._call.result(draft)
            survives = self.symptom == CRASH and result.judged and result.symptom != CRASH
            if result.is_right or survives:
                self.shown.missing = added
                return

    def _try_related_operators(self) -> None:
        """Looks for a related operator that is wrong in the very same way.

        Equal wrong values prove that where the two compute the same.
        An equal error, crash or shape does only where few calls have it.
        """
        gives_values = self.symptom is not None and self.symptom.kind is FindingKind.VALUE
        if not gives_values and not self.shown.explains:
            return
        attributes = {setting.name for setting in self.shown.cures if setting.kind == "attribute"}
        for related in shrink.valid(related_operators(self.draft)):
            has_the_trigger = attributes <= related.nodes[0].attributes.keys()
            may_be_alike = not gives_values or changes.compute_the_same(self.draft, related)
            if has_the_trigger and may_be_alike and self._call.is_wrong_alike(related):
                if gives_values and self._parts_at_other_sizes(related):
                    continue
                self.shown.like = related.ops[0]
                return

    def _parts_at_other_sizes(self, related: Draft) -> bool:
        """Whether a larger call has the fault too, and the related operator computes something else there.

        Of a single element, the maximum is also the sum.
        """
        larger = list(shrink.valid(partial(changes.at_other_sizes, item) for item in (self.draft, related)))
        if len(larger) < 2 or changes.compute_the_same(*larger):
            return False
        return self._call.result(larger[0]).symptom == self.symptom
