"""Searches for seeded inputs that a model takes, and that exercise it.

No provider is asked, so inputs on which only a provider fails are kept.
"""

from collections import deque
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from itertools import islice

from ovcheck.ir.node import Node
from ovcheck.numerics import Array, dtypes
from ovcheck.plan.input_changes import InputChanges
from ovcheck.plan.input_choice import FEW_VALUES, ITEMS_AXIS, InputChoice, SeededInputs
from ovcheck.plan.obstacles import PASSED_ONCE, Obstacle, ObstacleFinder, ObstacleKind, shape_only
from ovcheck.plan.seeded_values import RepeatedValues
from ovcheck.reference.interpreter import Value

# The search is bounded by counts and not by time, so that its result is the same on every machine.
_MOST_STEPS = 40_000  # nodes evaluated in all, which takes some seconds
_TRIES_TO_RUN = 800  # for a node that does not run; most tries end at once
_TRIES_TO_IMPROVE = 60  # for any other obstacle, as the model runs already
_TRIES_TO_BUILD_ON = 40  # a change that did not cure the node; few, as there may be many such
_MOST_OBSTACLES_LEFT = 4  # a model with more that no change cures is not worth more tries
_MOST_ELEMENTS = 2**22  # of an input whose size is chosen; an image of 1024 by 1024 fits
_MOST_ITEMS = 256  # of a sequence, each of which is seeded on its own
_MANY_NODES = 200  # a try on a model with more takes a time that can be noticed
_OF_VALUES = (ObstacleKind.NO_RESULT, ObstacleKind.OUT_OF_DOMAIN)  # a node's shapes do not show these


@dataclass
class InputSearch:
    seeded: SeededInputs
    given: Mapping[str, Array]  # the other inputs
    _left: set[tuple[ObstacleKind, Node]] = field(default_factory=set)  # the obstacles that no change cures
    _fixed: set[str] = field(default_factory=set)  # the inputs whose values must stay
    _values: dict[str, tuple[Hashable, Value]] = field(default_factory=dict)  # of the last try

    def __post_init__(self) -> None:
        self._finder = ObstacleFinder(self.seeded.readers)
        self._given = {name: Value(tensor[None]) for name, tensor in self.given.items()}

    def run(self, choice: InputChoice) -> InputChoice:
        """The choice that gets furthest. It is the given one wherever that meets no obstacle."""
        if not self._is_worth_a_try(choice):
            return choice
        obstacle = self._try(choice)
        while obstacle and len(self._left) < _MOST_OBSTACLES_LEFT:
            if better := self._get_past(choice, obstacle):
                choice, obstacle = better
            else:
                self._left.add((obstacle.kind, obstacle.node))
                obstacle = self._try(choice)
        return choice

    def other_branch(self, choice: InputChoice) -> InputChoice | None:
        """A choice with the opposite of each flag that decides an If. None if there is none that runs."""
        seeded = self.seeded
        flags = [
            name
            for name in seeded.names
            if seeded.is_tensor(name)
            and seeded.dtype(name) == dtypes.BOOL
            and seeded.elements(name, choice) == 1
            and name in seeded.readers.deciding_branches
        ]
        if not flags:
            return None
        self._fixed = set(flags)
        self._finder.steps = 0
        broken_already = set(self._left)
        flipped = {name: RepeatedValues((int(not seeded.value(name, choice).item()),)) for name in flags}
        other = self.run(choice.changed(InputChoice(values=flipped)))
        obstacle = self._finder.first(self._inputs(other), broken_already, to_beat=None)
        return None if obstacle and obstacle.kind is ObstacleKind.INVALID else other

    def _is_worth_a_try(self, choice: InputChoice) -> bool:
        """Whether a try is cheap, or has more to decide than the values of a large model's data."""
        seeded = self.seeded
        counts = [seeded.elements(name, choice) for name in seeded.names]
        if choice.sizes or not (seeded.is_large or len(seeded.readers.nodes) > _MANY_NODES):
            return True
        has_strings = any(dtypes.is_string(seeded.dtype(name)) for name in seeded.names)
        return has_strings or any(count <= FEW_VALUES for count in counts)

    def _get_past(
        self, choice: InputChoice, obstacle: Obstacle
    ) -> tuple[InputChoice, Obstacle | None] | None:
        """A choice that gets further, with the next obstacle. None if none is found.

        A node may need several changes, so one that only alters what is wrong with the node is built on. That
        is done at once if the node asked for the change, and else after the other changes.

        A change that makes the node too large to compute only hides what is wrong with its values. That is
        taken last, and only for a node that does not run otherwise.
        """
        rests_on_values = obstacle.kind in _OF_VALUES and obstacle.node in self._finder.computed
        unconfirmed = None
        progress = self._finder.progress
        most_tries = _TRIES_TO_RUN if obstacle.stops_the_model else _TRIES_TO_IMPROVE
        tried = {self._key(choice)}
        complaints = {obstacle.complaint}
        first = InputChanges(self.seeded, choice, obstacle)
        # Each entry is a choice, the changes that are left to try on it, and whether the node asked for them.
        waiting = deque([(choice, first.demanded(), True), (choice, iter(first), False)])
        while waiting and len(tried) <= most_tries and self._finder.steps <= _MOST_STEPS:
            start, changes, is_demanded = waiting[0]
            change = next(changes, None)
            if change is None:
                waiting.popleft()
                continue
            changed = start.changed(change)
            is_allowed = self._fixed.isdisjoint(change.values) and self._is_small_enough(changed, choice)
            if not is_allowed or self._key(changed) in tried:
                continue
            tried.add(self._key(changed))
            found = self._try(changed, obstacle)
            if progress(found) > progress(obstacle):
                if not rests_on_values or obstacle.node in self._finder.computed:
                    return changed, found
                if obstacle.stops_the_model:
                    unconfirmed = unconfirmed or changed
                continue
            if found and found.node is obstacle.node and found.complaint not in complaints:
                complaints.add(found.complaint)
                further = InputChanges(self.seeded, changed, found)
                guesses = changed, islice(further, _TRIES_TO_BUILD_ON), False
                if is_demanded:
                    waiting.appendleft(guesses)
                else:
                    waiting.append(guesses)
                waiting.appendleft((changed, further.demanded(), is_demanded))
        return (unconfirmed, self._try(unconfirmed)) if unconfirmed else None

    def _is_small_enough(self, changed: InputChoice, before: InputChoice) -> bool:
        for name in self.seeded.names:
            if changed.sizes.get((name, ITEMS_AXIS), 0) > _MOST_ITEMS:
                return False
            elements = self.seeded.elements(name, changed)
            if elements > max(_MOST_ELEMENTS, self.seeded.elements(name, before)):
                return False
        return True

    def _key(self, choice: InputChoice) -> Hashable:
        return tuple(self.seeded.identity(name, choice) for name in self.seeded.names)

    def _try(self, choice: InputChoice, to_beat: Obstacle | None = None) -> Obstacle | None:
        return self._finder.first(self._inputs(choice), self._left, to_beat)

    def _inputs(self, choice: InputChoice) -> dict[str, Value]:
        return self._given | {name: self._value(name, choice) for name in self.seeded.names}

    def _value(self, name: str, choice: InputChoice) -> Value:
        """The input's value. It stays the same object while it is unchanged, which the finder sees."""
        identity = self.seeded.identity(name, choice)
        if name not in self._values or self._values[name][0] != identity:
            if self.seeded.elements(name, choice) > PASSED_ONCE and self.seeded.is_tensor(name):
                value = shape_only(self.seeded.shape(name, choice), self.seeded.dtype(name))
            else:
                value = Value(self.seeded.value(name, choice)[None])
            self._values[name] = identity, value
        return self._values[name][1]
