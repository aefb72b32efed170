"""Chooses which probes of a scan share a packed session, and screens them ahead of their checks."""

import contextlib
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ovcheck.engine.batched_block import BatchedBlock, batch_of
from ovcheck.engine.execute import Execution, Executor, Preview
from ovcheck.engine.judge_block import identical
from ovcheck.engine.placement import PlacementAttempt
from ovcheck.engine.screen import PackedModel, PackedResults, screen_models
from ovcheck.engine.ways import Way, declared_sample, way_of
from ovcheck.ir.build import has_static_outputs
from ovcheck.ir.node import Node
from ovcheck.numerics import Array
from ovcheck.plan.points import Block
from ovcheck.plan.variant import Experiment, Variant
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.canary import can_pack
from ovcheck.runtimes.client import Runner
from ovcheck.runtimes.target import Target
from ovcheck.runtimes.worker.adapter import Uptake

# Elements in an experiment's inputs. With more, its calls cost as much as the session that packing saves.
_MOST_ELEMENTS = 2**18
_HELD_ELEMENTS = 2**22  # in the probes that are screened together, which all stay in memory

Executors = dict[Target, Executor]


@dataclass
class _Planned:
    """A block that waits for its pack to run."""

    executor: Executor
    block: Block
    batch: BatchedBlock | None  # the one call that stands for the block
    attempt: PlacementAttempt
    model: PackedModel
    position: int  # among that model's blocks


@dataclass
class ProbeScreen:
    """Collects the small probes of several variants, and runs them in packs on one runner."""

    runner: Runner
    # By what models must have in common to share a session, and then by their bytes.
    _models: dict[Hashable, dict[bytes, PackedModel]] = field(default_factory=lambda: defaultdict(dict))
    _planned: list[_Planned] = field(default_factory=list)

    def add(self, experiments: Sequence[Experiment]) -> Executor:
        """Takes one variant's experiments, and returns the executor that holds their results after `run`."""
        executor = Executor(self.runner)
        for experiment in experiments:
            if _is_small_node(experiment):
                for block, batch in _blocks(experiment):
                    self._plan(executor, block, batch)
        executor.forget_padding()
        return executor

    def _plan(self, executor: Executor, block: Block, batch: BatchedBlock | None) -> None:
        """Gives the block a place in a pack, if the provider is known to take its model."""
        call = batch.call if batch else block
        preview = executor.preview(call)
        if preview.declined:
            executor.screened.add(block, Execution(declined=preview.declined), batched=bool(batch))
        elif preview.uptake in (Uptake.WHOLE, Uptake.EXPANDED):
            model = self._packed_model_for(call, preview)
            self._planned.append(_Planned(executor, block, batch, preview.attempt, model, len(model.blocks)))
            model.blocks.append(call)

    def _packed_model_for(self, block: Block, preview: Preview) -> PackedModel:
        """The entry for the previewed model, which is made if no earlier block had that model."""
        node = block.subject
        assert isinstance(node, Node)
        for models in self._models.values():
            if preview.model in models:
                return models[preview.model]
        # An expanded function or an open shape changes how a whole model is split or compiled.
        # So such a node shares a session only with others of its operator.
        is_whole = preview.uptake is Uptake.WHOLE
        has_usual_shapes = node.dynamic or has_static_outputs(preview.model)
        only_op = "" if is_whole and has_usual_shapes else node.op
        kind = tuple(node.opsets.items()), node.dynamic, is_whole, has_usual_shapes, only_op
        return self._models[kind].setdefault(preview.model, PackedModel(preview.model))

    def run(self) -> None:
        """Runs the packs, and hands each result to its variant's executor."""
        calls = Calls(self.runner.target.isolated_session)
        results: PackedResults = {}
        for models in self._models.values():
            results |= screen_models(self.runner, list(models.values()), calls)
        for item in self._planned:
            outputs = results[item.model][item.position] if item.model in results else None
            if outputs is None or _may_be_removed(item.model.blocks[item.position], outputs):
                continue
            if item.batch:
                execution = Execution.of_batch(item.batch, outputs, item.attempt, calls)
            else:
                execution = Execution.of(outputs, item.block.count, attempt=item.attempt, calls=calls)
            if execution:
                item.executor.screened.add(item.block, execution, batched=bool(item.batch))


def screened(variants: Sequence[Variant], runners: Sequence[Runner]) -> Iterator[tuple[Variant, Executors]]:
    """Each variant in turn, with an executor for each target on which it was screened."""
    waiting = deque(variants)
    while waiting:
        ready: deque[tuple[Variant, Executors]] = deque([(waiting.popleft(), {})])
        # Whatever fails here fails again in the variant's own check, which reports it.
        with contextlib.suppress(Exception):
            _screen_some(ready, waiting, [ProbeScreen(runner) for runner in runners if can_pack(runner)])
        while ready:
            yield ready.popleft()


def _screen_some(
    ready: deque[tuple[Variant, Executors]], waiting: deque[Variant], screens: Sequence[ProbeScreen]
) -> None:
    """Screens the last variant of `ready`, and as many from `waiting` as fit in memory, which join it.

    Each variant is in one of the two queues at all times, so that an exception loses no variant.
    """
    if not screens:
        return
    held = 0
    while True:
        variant, executors = ready[-1]
        experiments = list(variant.experiments())
        ready[-1] = replace(variant, experiments=experiments.copy), executors  # so they are made only once
        executors.update({screen.runner.target: screen.add(experiments) for screen in screens})
        held += sum(_elements_in_a_block(experiment) for experiment in experiments)
        if not waiting or held > _HELD_ELEMENTS:
            break
        ready.append((waiting.popleft(), {}))
    for screen in screens:
        screen.run()


def _elements_in_a_block(experiment: Experiment) -> int:
    points = experiment.points
    return points.largest_input * min(points.count, points.block_size)


def _is_small_node(experiment: Experiment) -> bool:
    points = experiment.points
    return isinstance(points.subject, Node) and points.count * points.largest_input <= _MOST_ELEMENTS


def _blocks(experiment: Experiment) -> Iterator[tuple[Block, BatchedBlock | None]]:
    """The blocks that the check will run, unless failing points add to its sample, each with its batch."""
    points = experiment.points
    way = way_of(experiment)
    if way is Way.DECLARED:
        for block in points.blocks(np.arange(points.count)):
            yield block, None
    elif way is Way.BATCHED:
        for chunk in points.chunks():
            for block in points.chunk_blocks(chunk):
                yield block, batch_of(block) if block.count > 1 else None
        for block in points.blocks(declared_sample(points)):
            yield block, None


def _may_be_removed(block: Block, outputs: Sequence[Array]) -> bool:
    """Whether the node only passed an input on.

    A provider may remove such a node. Alone, that leaves it an empty model, which a pack would not show.
    """
    fed = [rows for name, rows in block.stacks.items() if name not in block.constants]
    return any(identical(output[: len(rows)], rows) for output in outputs for rows in fed)
