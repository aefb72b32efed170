import gc
import json
import os
import textwrap
from dataclasses import dataclass, replace

import onnx
import pytest
from hypothesis import settings

from ovcheck.runtimes.client import Runner
from ovcheck.runtimes.registry import RUNTIMES, runtime
from ovcheck.runtimes.target import Target
from tests.forked_runners import ForkServers

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

ALLOCATIONS_PER_COLLECTION = 200_000  # as the command sets it, which `invoke` alone does not

# A real provider with planted statements. Subclasses, as a bulk worker holds both providers.
PLANTED = """
import os, signal, sys, time
import numpy as np
from . import ort
from .adapter import Declined, Refusal

class Session(ort.OrtSession):
    def run(self, feeds):
        {before}
        x, (y, *others) = next(iter(feeds.values()), None), super().run(feeds)
        if "x" not in feeds:  # the canary's input
            {after}
        return [y, *others]

class Adapter(ort.OrtAdapter):
    def open(self, model, **options):
        {opening}
        session = super().open(model, **options)
        session.__class__ = Session
        return session
"""


@dataclass
class Result:
    code: int
    out: str
    err: str
    report: dict | None = None

    def runs(self, **wanted):
        return [run for run in self.report["runs"] if wanted.items() <= run.items()]

    def run(self, **wanted):
        (run,) = self.runs(**wanted)
        return run

    def findings(self, **wanted):
        return [finding for run in self.runs(**wanted) for finding in run["findings"]]

    @property
    def prose(self):
        """The output without its line breaks."""
        return " ".join(self.out.split())


def pytest_collection_finish():
    """Keeps the garbage collector from walking all the collected tests again and again."""
    gc.freeze()
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION)


@pytest.fixture(scope="session")
def fork_servers():
    servers = ForkServers()
    yield servers
    servers.close()


@pytest.fixture
def forked_runners(fork_servers, monkeypatch):
    """Forks the runners that this process starts, where they would be the same as ones started anew."""
    monkeypatch.setattr(Target, "spawn", lambda target, **options: fork_servers.spawn(target, **options))


@pytest.fixture(autouse=True)
def _fork_for_the_api_too(request):
    """Only the tests of the runners themselves need each to start anew."""
    if request.path.parent.name != "runtimes":
        request.getfixturevalue("forked_runners")


@pytest.fixture
def no_triggers(monkeypatch):
    """Skips the experiments that name a fault. They are slow, and no finding rests on them."""
    monkeypatch.setattr("ovcheck.roots.assign.with_roots", lambda result, *_: result)


@pytest.fixture
def no_large_probes(monkeypatch):
    """Skips the large tensors that a scan derives for each operator."""
    monkeypatch.setattr("ovcheck.plan.probes.with_large_tensors", lambda *_: iter(()))


@pytest.fixture(autouse=True)
def _only_verdicts_where_no_fault_is_named(request):
    if request.path.parent.name in ("conformance", "engine", "reference"):
        request.getfixturevalue("no_triggers")


@pytest.fixture
def ovcheck(capfd, tmp_path, monkeypatch, forked_runners):
    """Runs the command line in this process, in a fresh folder, on the real providers."""
    from ovcheck.cli.main import invoke

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("COLUMNS", raising=False)

    def call(*arguments):
        arguments = [str(argument) for argument in arguments]
        stored = tmp_path / "last-report.json"
        stored.unlink(missing_ok=True)
        if (
            arguments[0] in ("run", "scan", "fuzz", "model", "compare", "bisect")
            and "--json" not in arguments
        ):
            arguments += ["--json", str(stored)]
        code = invoke(arguments)
        out, err = capfd.readouterr()
        return Result(code, out, err, json.loads(stored.read_text()) if stored.exists() else None)

    return call


@pytest.fixture(scope="session")
def cpu_runner(fork_servers):  # so that it stops before the server that may have forked it
    """The real CPU provider, started once, for tests that need no command around it."""
    runner = Runner(Target(runtime("cpu")), timeout=60)
    yield runner
    runner.stop()


@pytest.fixture
def run_case(ovcheck, tmp_path):
    """Writes the text to case.yaml and runs it."""

    def call(text, *arguments):
        (tmp_path / "case.yaml").write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return ovcheck("run", "case.yaml", *arguments)

    return call


@pytest.fixture
def change_runtime():
    """Changes fields of a runtime's record."""

    def call(name, **changes):
        RUNTIMES[:] = [replace(item, **changes) if item.name == name else item for item in RUNTIMES]

    original = list(RUNTIMES)
    yield call
    RUNTIMES[:] = original


@pytest.fixture
def plant_in(change_runtime, tmp_path_factory):
    """Plants statements in a real provider.

    `after` follows each call, and sees its first input `x` and first output `y`. `before` sees the
    call's `feeds`, and `opening` the bytes of the `model`.
    """

    def call(provider, after="pass", *, before="pass", opening="pass"):
        path = tmp_path_factory.mktemp("planted") / "adapter.py"
        path.write_text(PLANTED.format(after=after, before=before, opening=opening))
        change_runtime(provider, adapter=f"{path}:Adapter", packs=False)  # they see one node's tensors

    return call


@pytest.fixture
def plant_in_cpu(plant_in, change_runtime):
    """Makes the CPU provider the only one, and runs a statement on its input `x` and output `y`."""

    def call(fault):
        plant_in("cpu", fault)
        change_runtime("cpu", in_process=False)
        change_runtime("openvino", default=False)

    return call


@pytest.fixture
def planted_overflow(plant_in):
    """OpenVINO gives inf for a row that reaches 88.02969, and -inf for one that ends at -87.336555."""
    plant_in(
        "openvino",
        "top = x.reshape(y.size, -1).max(axis=1).reshape(y.shape); "
        "y[top >= np.float32(88.02969)] = np.inf; y[top <= np.float32(-87.336555)] = -np.inf",
    )


@pytest.fixture
def plant_in_graphs(monkeypatch):
    """Lets `edit(graph, request)` change each model on its way to a provider.

    The nodes that it names `planted...` are left out of the placement.
    """

    def call(provider, edit):
        real = Runner.run

        def run(self, request):
            if self.target.provider != provider:
                return real(self, request)
            model = onnx.load_from_string(request.model)
            edit(model.graph, request)
            files = request.files and request.files._replace(
                path=""
            )  # or the user's own file would be loaded
            reply = real(self, replace(request, model=model.SerializeToString(), files=files))
            reply.placement = [node for node in reply.placement if not node[0].startswith("planted")]
            return reply

        monkeypatch.setattr(Runner, "run", run)

    return call


@pytest.fixture
def naive_logsumexp(plant_in_graphs):
    """OpenVINO computes each ReduceLogSumExp of a graph as Exp, ReduceSum and Log."""

    def expand(graph, request):
        for index, node in reversed(list(enumerate(graph.node))):
            if node.op_type == "ReduceLogSumExp":
                powers, total = f"planted_exp{index}", f"planted_sum{index}"
                graph.node.insert(index + 1, onnx.helper.make_node("Log", [total], node.output, total))
                graph.node.insert(index, onnx.helper.make_node("Exp", node.input[:1], [powers], powers))
                node.op_type, node.input[0], node.output[0] = "ReduceSum", powers, total

    plant_in_graphs("openvino", expand)
