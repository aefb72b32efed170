"""--env and the choice of providers. Nothing is downloaded: `make bench` tries real releases."""

import importlib.metadata
import os
import threading
import venv
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from ovcheck.errors import InputError
from ovcheck.runtimes import env_cache, environments, index
from ovcheck.runtimes.env_cache import cached_python, in_use, packages_in
from ovcheck.runtimes.environments import choose_environments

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
    (default,), (other,) = result.findings(env="default"), result.findings(env="old")
    assert default["from"] == other["from"]
    assert default["id"] != other["id"]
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
    default, old = result.runs()
    assert [name[:7] for name in old["nodes_on_cpu"]] == ["Hardmax"]
    assert sorted(old["nodes_on_provider"]) == sorted(default["nodes_on_provider"])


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


def make_wheel(folder, name, requires="", version="1.0"):
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}/__init__.py", "")
        info = f"{name}-{version}.dist-info"
        wheel.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}"
        )
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    """uv sees only the wheels in this folder."""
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
    return tmp_path


def test_requirements_are_installed_once_whole_and_without_telemetry(wheels):
    with pytest.raises(InputError, match="openvino==2"):
        cached_python(["openvino==2"], print)
    assert not list((wheels / "envs").iterdir())
    (environment,) = choose_environments(["openvino==1.0"], print)
    assert environment.has("openvino")
    assert not list(site_packages(Path(environment.python).parents[1]).glob("*telemetry*"))
    with mock.patch("subprocess.run", side_effect=AssertionError("installed again")):
        assert choose_environments(["openvino==1.0"], print) == [environment]


@pytest.mark.parametrize(
    ("package", "numpy", "asked", "needed"),
    [
        ("onnxruntime_gpu-1.18.1", "2.0.0rc1", [], True),
        ("onnxruntime-1.9.0", "2.1", [], True),
        ("openvino-2024.1.0", "2.1", [], True),
        ("onnxruntime-1.19.0.dev20240801", "2.1", [], False),
        ("onnxruntime-1.18.1", "1.26.4", [], False),
        ("onnxruntime-1.18.1", "2.1", ["numpy>=2"], False),
        ("other-no.version", "2.1", [], False),
    ],
)
def test_only_a_release_built_for_numpy_1_needs_it(tmp_path, package, numpy, asked, needed):
    for name in (package, f"numpy-{numpy}"):
        (tmp_path / "lib" / "python3" / "site-packages" / f"{name}.dist-info").mkdir(parents=True)
    assert env_cache._needs_older_numpy(tmp_path, asked) == needed


@pytest.mark.filterwarnings("ignore:uv is offline")
@pytest.mark.parametrize("setting", ["override-dependencies", "constraint-dependencies"])
def test_the_project_in_the_current_folder_does_not_choose_the_release(wheels, monkeypatch, setting):
    make_wheel(wheels, "openvino", version="2.0")
    project = f'[project]\nname = "mine"\nversion = "1"\n[tool.uv]\n{setting} = ["openvino==2.0"]\n'
    (wheels / "pyproject.toml").write_text(project)
    monkeypatch.chdir(wheels)
    assert packages_in(cached_python(["openvino==1.0"], print).parents[1])["openvino"] == "1.0"
    assert index.releases("openvino") == ["1.0", "2.0"]


def test_an_environment_in_use_is_not_pruned(wheels, ovcheck):
    python = cached_python(["openvino==1.0"], print)
    with in_use(str(python)):
        result = ovcheck("envs", "--prune")
        assert (result.code, "in use" in result.err, python.exists()) == (3, True, True), result.err
    assert (ovcheck("envs", "--prune").code, python.exists()) == (0, False)


@pytest.fixture
def refusing_server():
    """The address of a server on this machine that answers 403, with a password in it."""

    class Refusal(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(403)

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Refusal) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://ada:hunter2@127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("as_index", [True, False])
def test_a_refusal_is_no_wrong_name_and_shows_no_password(
    run_case, refusing_server, monkeypatch, tmp_path, as_index
):
    for name in [name for name in os.environ if name.startswith("UV_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    settings = {"OVCHECK_CACHE": tmp_path, "UV_NO_CACHE": 1, "UV_NO_CONFIG": 1}
    for name, value in {**settings, "UV_DEFAULT_INDEX": f"{refusing_server}/simple"}.items():
        monkeypatch.setenv(name, str(value))
    wanted = "openvino" if as_index else f"{refusing_server}/openvino-1.0-py3-none-any.whl"
    result = run_case(OVERFLOW, "--env", wanted)
    assert (result.code, "refuses access" in result.err) == (3, True), result.err
    assert "hunter2" not in result.err + result.out


def test_no_output_has_the_password_of_an_environment(run_case, tmp_path, planted_overflow):
    folder = environment_with(tmp_path / "env", "numpy", "onnxruntime-openvino")
    address = "https://ada:hunter2@example.org/onnxruntime_openvino-1.24.1-py3-none-any.whl"
    formats = "--markdown", "r.md", "--html", "r.html", "--junit", "r.xml", "--repro", "repro"
    with mock.patch.object(environments, "cached_python", return_value=folder / "bin" / "python"):
        result = run_case(OVERFLOW, "--env", address, "--provider", "openvino", *formats)
    written = [*tmp_path.glob("*r*.*"), *tmp_path.glob("repro/*/*")]
    assert (result.code, len(written) > 6) == (1, True), result.err
    assert [path.name for path in written if b"hunter2" in path.read_bytes()] == []
    assert "hunter2" not in result.out + result.err


@pytest.mark.parametrize(
    ("name", "words"), [("CUDAExecutionProvider", "has no CUDA"), ("openvino-native", "--env openvino")]
)
def test_a_named_provider_that_is_absent_exits_3(run_case, name, words):
    result = run_case(OVERFLOW, "--provider", "cpu", "--provider", name)
    assert result.code == 3
    assert words in result.err


def test_an_option_of_the_cpu_provider_is_said_to_have_no_effect(run_case):
    case, words = "op: Relu\nsweep: [1]", "takes no options, so those given to it were not tested"
    run_case(case, "--provider", "cpu", "--baseline", "base.json", "--update-baseline")
    arguments = ("--provider", "cpu", "--provider-option", "cpu:threads=4")
    result = run_case(case, *arguments)
    assert result.code == 0
    assert "cpu:threads=4 (no effect)" in result.prose
    assert words in result.run()["notes"][0]
    assert words in run_case(case, *arguments, "--baseline", "base.json").prose
