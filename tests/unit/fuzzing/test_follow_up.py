"""What one failure teaches must not hide another."""

import numpy as np

from ovcheck.engine.settings import Settings
from ovcheck.fuzzing import follow_up
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.nodes import make_node
from ovcheck.fuzzing.steering import History, Steering
from ovcheck.fuzzing.symptom import execute, failure_symptom, one_thread_calls
from ovcheck.runtimes.client import Runner
from ovcheck.runtimes.registry import runtime
from ovcheck.runtimes.target import Target

# Sinh gives the common error only in the session in which it is shrunk.
TWO_ERRORS = (
    "assert b'Cosh' not in model and not options['settings'].disabled_passes, 'the rank has to be known'; "
    "assert b'Sinh' not in model, 'no such subgraph exists'"
)


def test_an_error_that_was_confirmed_as_another_is_followed_up_again(plant_in):
    plant_in("cpu", opening=TWO_ERRORS)
    runner = Runner(Target(runtime("cpu")), 60)
    calls = one_thread_calls(runner.target).changed(disabled_passes=("NoopElimination",))
    tested = follow_up.Tested(runner, None, Settings())
    follower = follow_up.FollowUp(tested, Steering(History()), ["Sinh", "Cosh"], frozenset())
    try:
        for op in follower.named:
            nodes, tensors = [make_node(op, 17, ["x"], ["y"], {})], {"x": np.float32([1])}
            draft = Draft(17, [], {}, frozenset(), [], {}).changed(nodes, tensors, outputs=["y"])
            execution = execute(runner, draft, calls)
            follower.root(draft, execution, failure_symptom(execution.failure))
    finally:
        runner.stop()
    errors = [item.run.findings[0].message.first_quote for item in follower.confirmed]
    assert errors == ["no such subgraph exists", "the rank has to be known"]
