"""A scan screens probes in packed sessions, and reports what lone sessions would."""

import numpy as np
import onnx
import pytest

from ovcheck.engine import scheduler, worker_process
from ovcheck.ir.build import side_by_side
from ovcheck.runtimes.client import Runner
from ovcheck.runtimes.worker.adapter import Declined, Refusal

SCAN = ("scan", "--provider", "openvino", "--opset", 18, "--dtype", "float32")


@pytest.fixture
def requests(monkeypatch):
    """Those that reach a runner."""
    seen, real = [], Runner.run
    monkeypatch.setattr(Runner, "run", lambda self, request: seen.append(request) or real(self, request))
    return seen


def replace_op(old, new, when=lambda node, request: True):
    def edit(graph, request):
        for node in graph.node:
            if node.op_type == old and when(node, request):
                node.op_type = new

    return edit


def test_the_report_is_that_of_lone_sessions_from_far_fewer(ovcheck, change_runtime, requests):
    """Taken bare, behind an Identity, as a function body, with an open shape, and not at all."""
    ops = ("Celu", "Mish", "Compress", "Hardmax", "Transpose", "Flatten")
    packed = ovcheck(*SCAN, *ops).runs()
    packed_models = {request.model for request in requests}
    requests.clear()
    change_runtime("openvino", packs=False)
    assert packed == ovcheck(*SCAN, *ops).runs()
    assert not any(request.packed for request in requests)
    assert len(packed_models) < len({request.model for request in requests}) / 2


def test_a_fault_in_a_pack_is_confirmed_alone(ovcheck, plant_in_graphs, requests):
    plant_in_graphs("openvino", replace_op("Sin", "Cos"))
    result = ovcheck(*SCAN, "Sin", "Floor")
    assert any(request.packed for request in requests)
    assert "values" in {finding["probe"] for finding in result.findings(op="Sin")}
    assert result.run(op="Floor")["status"] == "ok"


@pytest.mark.parametrize("other", ["Ceil", "Hardmax", "NoSuchOp"], ids=["wrong", "not taken", "not loaded"])
def test_what_only_a_pack_gets_wrong_is_no_finding(ovcheck, plant_in_graphs, requests, other):
    plant_in_graphs("openvino", replace_op("Floor", other, lambda node, request: request.packed))
    run = ovcheck(*SCAN, "Floor", "Neg").run(op="Floor")
    assert any(request.packed for request in requests)
    assert run["status"] == "ok" and "unchecked" not in run


def test_a_crash_of_a_pack_is_no_finding(ovcheck, plant_in, change_runtime, requests):
    plant_in("openvino", before="any(':' in name for name in feeds) and os.abort()")
    change_runtime("openvino", packs=True)
    run = ovcheck(*SCAN, "Floor", "Neg").run(op="Floor")
    assert any(request.packed for request in requests)
    assert run["status"] == "ok" and "unchecked" not in run


def test_a_node_that_passes_its_input_on_runs_alone(ovcheck, plant_in_graphs):
    def is_lone_with_one_input(node, request):
        return len(node.input) == 1 and not request.packed

    plant_in_graphs("openvino", replace_op("Mean", "Neg", is_lone_with_one_input))
    assert "operand-count" in {finding["probe"] for finding in ovcheck(*SCAN, "Mean").findings()}


def test_a_provider_that_cannot_tell_what_it_takes_gets_no_packs(ovcheck, monkeypatch, requests):
    def decline(self, model):
        raise Declined(Refusal.NOT_TAKEN)

    monkeypatch.setattr(Runner, "uptake", decline)
    assert ovcheck(*SCAN, "Floor", "Neg").run(op="Floor")["status"] == "ok"
    assert not any(request.packed for request in requests)


def test_packed_models_share_no_name():
    text = """<ir_version: 8, opset_import: ["" : 18]>
    g (float[n] x) => (float[?] y) <float top = {1}> { y = Clip(x, "", top) }"""
    packed = onnx.load_from_string(side_by_side([onnx.parser.parse_model(text).SerializeToString()] * 2))
    onnx.checker.check_model(packed, full_check=True)
    assert [list(node.input) for node in packed.graph.node] == [["0:x", "", "0:top"], ["1:x", "", "1:top"]]
    assert [port.type.tensor_type.shape.dim[0].dim_param for port in packed.graph.input] == ["0:n", "1:n"]


@pytest.mark.parametrize("works", [True, False], ids=["worker", "failing worker"])
def test_a_long_scan_gives_the_same_through_a_worker(ovcheck, monkeypatch, tmp_path, works):
    arguments = ("scan", "Exp", "Relu", "--dtype", "float32", "--opset", 7, "--opset", 14, "--opset", 17)
    alone = ovcheck(*arguments, "--jobs", 1, "--save-cases", "alone")
    answers, run = [], worker_process.WorkerProcess.run
    workers, start = [], worker_process.WorkerProcess.start
    monkeypatch.setattr(worker_process.WorkerProcess, "start", lambda *a: workers.append(a) or start(*a))
    monkeypatch.setattr(
        worker_process.WorkerProcess, "run", lambda *a: answers.append(run(*a)) or answers[-1]
    )
    monkeypatch.setattr(scheduler, "_VARIANTS_FOR_WORKER", 0)
    monkeypatch.setattr(scheduler, "_SECONDS_BEFORE_MORE_JOBS", -1)
    if not works:
        monkeypatch.setattr(worker_process, "WORKER_CODE", "raise SystemExit")
    assert ovcheck(*arguments, "--jobs", 2, "--save-cases", "shared").runs() == alone.runs()
    assert len(workers) == 1
    assert bool(answers) == works and all(answers)
    saved = [
        {item.name: item.read_bytes() for item in (tmp_path / name).iterdir()} for name in ("alone", "shared")
    ]
    assert saved[0] == saved[1] != {}


def test_a_repeat_of_a_finding_at_the_default_opset_is_not_shrunk_again(ovcheck, plant_in_graphs):
    def sizes(*opsets):
        options = [part for opset in opsets for part in ("--opset", opset)]
        result = ovcheck("scan", "Softmax", "--provider", "openvino", "--dtype", "float32", *options)
        return [
            {item["id"]: (item["severity"], np.prod(item["example"]["shapes"]["input"])) for item in found}
            for found in (result.findings(opset=opset) for opset in opsets)
        ]

    plant_in_graphs("openvino", replace_op("Softmax", "LogSoftmax"))
    (alone,), (first, repeat) = sizes(14), sizes(13, 14)
    assert {id_: item[0] for id_, item in alone.items()} == {id_: item[0] for id_, item in repeat.items()}
    assert any(repeat[id_][1] > size for id_, (_, size) in alone.items())
    assert min(size for _, size in first.values()) <= min(size for _, size in alone.values())
