"""Each target has its own share of the time, and more graphs go to the optimizer's rare passes."""

from collections import Counter
from concurrent.futures import Future

from ovcheck import limits
from ovcheck.fuzzing.batch import BatchResult, Count
from ovcheck.fuzzing.rare_passes import FiredPasses
from ovcheck.fuzzing.schedule import FuzzPlan
from ovcheck.fuzzing.source import GraphSource
from ovcheck.fuzzing.time_shares import TimeShare, fill_jobs


class Jobs:
    """Stands in for the workers, and finishes a batch only when it is told to."""

    def __init__(self):
        self.started = []

    def submit(self, batch):
        self.started.append((batch, Future()))
        return self.started[-1][1]

    def finish(self, position):
        batch, future = self.started[position]
        result = BatchResult(Counter({Count.TRIED: len(batch.numbers)}))
        result.learned.found[str(batch.numbers.start)] = "root"
        future.set_result(result)


def shares(count):
    return [TimeShare(target, FuzzPlan(GraphSource(0), None).numbers()) for target in range(count)]


def test_a_target_that_is_ten_times_as_fast_gets_ten_times_the_graphs():
    jobs, both = Jobs(), shares(2)
    for _ in range(110):
        fill_jobs(both, jobs, 1)
        jobs.finish(-1)
        target = jobs.started[-1][0].target
        both[target].seconds += (1, 10)[target]
        both[target].collect()
    assert [share.total.graphs // 64 for share in both] == [100, 10]


def test_each_of_two_jobs_keeps_to_one_target():
    jobs, both = Jobs(), shares(2)
    fill_jobs(both, jobs, 2)
    for _ in range(5):
        jobs.finish(-1)
        both[0].seconds += 1
        both[0].collect()
        fill_jobs(both, jobs, 2)
    assert [batch.target for batch, _ in jobs.started] == [1, 0, 0, 0, 0, 0, 0]


def test_a_batch_is_steered_by_the_same_batches_however_many_have_finished():
    def histories(at_once):
        jobs, (share,) = Jobs(), shares(1)
        for position in range(20):
            fill_jobs([share], jobs, at_once)
            jobs.finish(position)
            share.collect()
        return [len(batch.history.found) for batch, _ in jobs.started[:20]]

    assert histories(1) == histories(4) == [0] * limits.FUZZ_JOBS + list(range(1, 21 - limits.FUZZ_JOBS))


def test_the_graph_that_fired_a_rare_pass_is_varied_most():
    source = GraphSource(0, excluded=frozenset(["If"]))
    passes = FiredPasses()
    passes.note({"Rare": True, "Common": False, "Never": False}, 0)
    for _ in range(30):
        passes.note({"Rare": False, "Common": True, "Never": False}, 1)
    passes = FiredPasses() + passes
    assert passes.graphs == {"Rare": 1, "Common": 30, "Never": 0}
    steered = list(filter(None, (passes.steered_graph(source, number) for number in range(120))))
    rare, common = (set(source.graph(number).ops) for number in (0, 1))
    like_rare = [len(rare & set(item.ops)) > len(common & set(item.ops)) for item in steered]
    assert 12 <= len(steered) <= 20 and sum(like_rare) > 0.7 * len(steered)
    assert len({item.serialized for item in steered}) > 5
