"""--env and the routes to OpenVINO. Nothing is downloaded: `make bench` tries real releases."""

import importlib.metadata
import sys
import venv
import zipfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import onnx
import pytest

from ovcheck.casefile.discover import load_suite
from ovcheck.errors import InputError
from ovcheck.runtimes import environments
from ovcheck.runtimes.client import Failure, Request, Runner
from ovcheck.runtimes.env_cache import cached_python
from ovcheck.runtimes.environments import choose_environments
from ovcheck.runtimes.messages import tidy_native
from ovcheck.runtimes.placement import placement_from_trace
from ovcheck.runtimes.registry import runtime
from ovcheck.runtimes.target import Target
from ovcheck.runtimes.worker import ort
from ovcheck.runtimes.worker.adapter import Absent, Broken

OVERFLOW = "op: ReduceLogSumExp\nopset: 12\nshape: [2]\nsweep: [1, 100]\n"


def site_packages(folder):
    return next(folder.glob("lib/python*/site-packages"))


def environment_with(folder, *distributions):
    """A virtual environment that holds links to some of our own packages, and nothing else."""
    venv.create(folder, symlinks=True)
    for distribution in map(importlib.metadata.distribution, distributions):
        for top in {path.parts[0] for path in distribution.files} - {".."}:
            (site_packages(folder) / top).symlink_to(distribution.locate_file(top))
    return folder


@pytest.mark.usefixtures("planted_overflow")
def test_environments_stand_side_by_side(run_case, tmp_path):
    folder = environment_with(tmp_path / "other env", "numpy", "onnxruntime-openvino")
    result = run_case(OVERFLOW, "--provider", "openvino", "--env", "default", "--env", f"old={folder}")
    assert result.code == 1
    assert result.report["environments"]["old"] == result.report["environments"]["default"]
    (own,), (other,) = result.findings(env="default"), result.findings(env="old")
    assert own["from"] == other["from"]
    assert own["id"] != other["id"]
    assert "@old" in result.out
    assert str(tmp_path) not in str(result.report)


def test_an_environment_that_can_run_nothing_is_no_pass(run_case, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(np.__file__).parents[1]))  # must not lend it our runtime
    for name, packages, words in (("a", ["numpy"], "a ran nothing"), ("b", [], "No module named 'numpy'")):
        result = run_case(OVERFLOW, "--env", "default", "--env", environment_with(tmp_path / name, *packages))
        assert result.code == 3
        assert words in result.err


def test_a_runtime_without_the_assignment_api_gives_the_same_placement(run_case, tmp_path):
    folder = environment_with(tmp_path / "old", "numpy", "onnxruntime-openvino")
    (site_packages(folder) / "old.pth").write_text(
        "import onnxruntime as o; del o.InferenceSession.__base__.get_provider_graph_assignment_info\n"
    )
    nodes = "a = Exp(x) b = Sigmoid(a) c = Neg(b) d = Hardmax(c) e = Add(d, x) y = Tanh(e)"
    case = f"graph: 'g (float[1,3] x) => (float[1,3] y) {{ {nodes} }}'\ninputs: {{x: [[0, 1, 2]]}}"
    result = run_case(case, "--provider", "openvino", "--env", "default", "--env", folder)
    own, old = result.runs()
    assert [name[:7] for name in old["nodes_on_cpu"]] == ["Hardmax"]
    assert sorted(old["nodes_on_provider"]) == sorted(own["nodes_on_provider"])


def test_in_doubt_a_traced_node_is_the_cpu_providers():
    text = '<ir_version: 8, opset_import: ["": 18]> g (float[1] x) => (float[1] y) { a = Exp(x) y = Mish(a) }'
    model = onnx.parser.parse_model(text).SerializeToString()
    inlined = [("fused", "fused", True), ("_inlined_1", "Tanh", False)]
    assert [taken for *_, taken in placement_from_trace(model, inlined)] == [True, False]
    assert not any(taken for *_, taken in placement_from_trace(model, []))


@pytest.mark.parametrize(
    ("texts", "labels", "installed"),
    [
        (["onnxruntime-openvino == 1.23.0"], ["1.23.0"], ("onnxruntime-openvino==1.23.0",)),
        (["new=openvino>=2026, <2027"], ["new"], ("openvino>=2026,<2027",)),
        (
            ["default", "onnxruntime-ep-openvino"],
            ["default", "onnxruntime-ep-openvino"],
            ("onnxruntime", "onnxruntime-ep-openvino"),
        ),
        (["onnxruntime==1.2", "openvino==1.2"], ["onnxruntime==1.2", "openvino==1.2"], ("openvino==1.2",)),
    ],
)
def test_specs_and_labels(texts, labels, installed):
    with mock.patch.object(environments, "cached_python") as install:
        assert [item.label for item in choose_environments(texts, print)] == labels
    install.assert_called_with(installed, print)


@pytest.mark.parametrize(
    "texts",
    [
        [""],
        ["venv2"],
        ["../openvino"],
        ["onnxruntime=1.2"],
        ["openvino --pre"],
        ["default=openvino"],
        ["a=openvino", "a=default"],
    ],
)
def test_a_wrong_spec_installs_nothing(texts):
    with mock.patch.object(environments, "cached_python") as install, pytest.raises(InputError):
        choose_environments(["onnxruntime", *texts], print)
    install.assert_not_called()


def make_wheel(folder, name, requires=""):
    with zipfile.ZipFile(folder / f"{name}-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}/__init__.py", "")
        info = f"{name}-1.0.dist-info"
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{requires}")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


def test_requirements_are_installed_once_whole_and_without_telemetry(tmp_path, monkeypatch):
    make_wheel(tmp_path, "numpy")
    make_wheel(tmp_path, "openvino_telemetry")
    make_wheel(tmp_path, "openvino", "Requires-Dist: openvino-telemetry\n")
    settings = {
        "UV_OFFLINE": 1,
        "UV_FIND_LINKS": tmp_path,
        "UV_CACHE_DIR": tmp_path / "uv",
        "OVCHECK_CACHE": tmp_path,
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))
    with pytest.raises(InputError, match="openvino==2"):
        cached_python(["openvino==2"], print)
    assert not list((tmp_path / "envs").iterdir())
    (environment,) = choose_environments(["openvino==1.0"], print)
    assert environment.has("openvino")
    assert not list(site_packages(Path(environment.python).parents[1]).glob("*telemetry*"))
    with mock.patch("subprocess.run", side_effect=AssertionError("installed again")):
        assert choose_environments(["openvino==1.0"], print) == [environment]


@pytest.fixture
def plugin(monkeypatch, tmp_path):
    """A stand-in, as the real plugin needs another environment and an Intel CPU."""
    (tmp_path / "libopenvino.so.2641").touch()
    runtime = mock.MagicMock(__file__="onnxruntime/__init__.py", __version__="1.32.0")
    runtime.get_available_providers.return_value = [ort.CPU]
    runtime.InferenceSession().get_providers.return_value = [ort.OPENVINO, ort.CPU]
    library = SimpleNamespace(get_library_path=lambda: str(tmp_path / "plugin.so"))
    monkeypatch.setitem(sys.modules, "onnxruntime", runtime)
    monkeypatch.setitem(sys.modules, "onnxruntime_ep_openvino", library)
    versions = {"onnxruntime": "1.32.0", "onnxruntime-ep-openvino": "1.8.1"}
    monkeypatch.setattr(ort, "installed", lambda names: {n: versions[n] for n in names if n in versions})
    return runtime


def test_the_plugin_is_chosen_by_device_and_never_by_name(plugin):
    plugin.get_ep_devices.return_value = devices = [
        SimpleNamespace(ep_name=name, ep_metadata={"ov_device": device})
        for name, device in ((f"{ort.OPENVINO}.AUTO", "CPU"), (ort.OPENVINO, "GPU"), (ort.OPENVINO, "CPU"))
    ]
    adapter = ort.OrtAdapter(ort.OPENVINO, {})
    adapter.open(b"", mixed=False, optimize=True)
    chosen, options = plugin.SessionOptions().add_provider_for_devices.call_args.args
    assert chosen == devices[2:]
    assert '"INFERENCE_PRECISION_HINT": "f32"' in options["load_config"]
    assert plugin.InferenceSession.call_args.kwargs["providers"] is None
    assert adapter.versions()["openvino"] == "2026.4.1"
    with pytest.raises(Broken, match="no device NPU"):
        ort.OrtAdapter(ort.OPENVINO, {"device_type": "NPU"})


def test_a_plugin_that_offers_no_cpu_is_absent(plugin):
    plugin.get_ep_devices.return_value = []
    with pytest.raises(Absent, match="does not offer this CPU"):
        ort.OrtAdapter(ort.OPENVINO, {})


@pytest.mark.parametrize(
    ("name", "words"), [("CUDAExecutionProvider", "has no CUDA"), ("openvino-native", "--env openvino")]
)
def test_a_named_provider_that_is_absent_exits_3(run_case, name, words):
    result = run_case(OVERFLOW, "--provider", "cpu", "--provider", name)
    assert result.code == 3
    assert words in result.err


@pytest.mark.skipif(sys.platform != "linux", reason="only glibc marks fresh memory")
def test_an_unwritten_output_reads_the_same_each_time(run_case):
    (finding,) = run_case("op: Sum\ninputs: [[1.5]]", "--provider", "openvino").findings()
    assert finding["example"]["got_value"] == 3.3961514e38


def test_native_errors_lose_their_signatures():
    message = (
        "[ONNXRuntimeError] : 1 : FAIL : Exception during initialization: /src/ops.cc:1012 "
        "ort::Status ort::Max_6<T>::Compute(ort::Context*) const [with T = float] "
        "a.Shape() == b was false. Why"
    )
    assert tidy_native(message) == "ops.cc:1012 a.Shape() == b was false. Why"


def test_the_cause_of_a_failed_conversion_outlives_its_summary():
    cause = "Unsupported padding mode: [wrap]"
    assert tidy_native(f"{cause}\n\nSummary:\n-- Conversion is failed for: Pad-19\n") == cause


def test_an_output_of_strings_is_an_error_of_that_call():
    text = '<ir_version: 8, opset_import: ["": 18]> g (float[1] x) => (string[1] y) { y = Cast<to=8>(x) }'
    request = Request(onnx.parser.parse_model(text).SerializeToString(), {"x": np.ones((1, 1), "f")}, 1)
    runner = Runner(Target(runtime("cpu")), 60)
    try:
        (stretch,) = runner.run(request).slices
    finally:
        runner.stop()
    assert stretch.result == Failure("error", "the output is not a numeric tensor")


def test_a_model_that_the_plugin_takes_and_cannot_compile_is_a_fault(plugin):
    plugin.get_ep_devices.return_value = [
        SimpleNamespace(ep_name=ort.OPENVINO, ep_metadata={"ov_device": "CPU"})
    ]
    # The start and the end of what plugin 1.8.1 says of cases/known/pad-wrap.yaml.
    plugin.InferenceSession.side_effect = RuntimeError(
        "[ONNXRuntimeError] : 11 : EP_FAIL : Check 'false' failed\n-- Conversion is failed for: Pad-19\n"
    )
    with pytest.raises(RuntimeError, match="Pad-19"):
        ort.OrtAdapter(ort.OPENVINO, {}).open(b"", mixed=False, optimize=True)


@pytest.mark.parametrize(
    ("op", "rank"), [("MeanVarianceNormalization", 4), ("Exp", 4), ("Shape", 1), ("Size", 0)]
)
def test_the_model_of_an_operator_is_valid_and_gives_its_output_a_rank(tmp_path, op, rank):
    (tmp_path / "case.yaml").write_text(f"op: {op}\nshape: [1, 2, 3, 4]\nsweep: [1]")
    (experiment,) = load_suite([str(tmp_path)]).variants[0].experiments()
    model = experiment.points.first_block().model()
    onnx.checker.check_model(model)
    assert len(model.graph.output[0].type.tensor_type.shape.dim) == rank


def test_an_option_of_the_cpu_provider_is_said_to_have_no_effect(run_case):
    case, words = "op: Relu\nsweep: [1]", "takes no options, so those given to it were not tested"
    run_case(case, "--provider", "cpu", "--baseline", "base.json", "--update-baseline")
    arguments = ("--provider", "cpu", "--provider-option", "cpu:threads=4")
    result = run_case(case, *arguments)
    assert result.code == 0
    assert "cpu:threads=4 (no effect)" in result.prose
    assert words in result.run()["notes"][0]
    assert words in run_case(case, *arguments, "--baseline", "base.json").prose
