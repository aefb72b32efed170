"""bisect, --env latest and envs, on a folder of tiny wheels that lend each release our own runtime."""

import http.server
import json
import os
import shutil
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest

import ovcheck as api
from ovcheck.runtimes.env_cache import cached_python, packages_in

CASE = "op: Relu\nopset: 14\nsweep: [1, 2]\n"
PACKAGE = "onnxruntime-openvino"
BISECT = ("bisect", "case.yaml", "--package", PACKAGE, "--provider", "cpu")
OURS = Path(np.__file__).parents[1]


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Adds a release to the only index that uv knows."""
    (tmp_path / "case.yaml").write_text(CASE)
    (tmp_path / "uv.toml").write_text("")
    for name in [name for name in os.environ if name.startswith("UV_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    monkeypatch.setenv("UV_DEFAULT_INDEX", (tmp_path / "index").as_uri())
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("OVCHECK_CACHE", str(tmp_path / "cache"))

    def call(name, version, files=None, requires=""):
        folder, stem = tmp_path / "index" / name, f"{name.replace('-', '_')}-{version}"
        folder.mkdir(parents=True, exist_ok=True)
        info = {
            "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }
        with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
            for path, text in {
                **{f"{stem}.dist-info/{k}": v for k, v in info.items()},
                **(files or {}),
            }.items():
                wheel.writestr(path, text)
        links = (f'<a href="{wheel.name}">{wheel.name}</a>' for wheel in folder.glob("*.whl"))
        (folder / "index.html").write_text("\n".join(links))

    call("numpy", "1.26.4")
    call("numpy", "2.1.0")
    return call


@pytest.fixture
def history(publish, plant_in):
    """Releases from 1.20.0 on, a letter each: good, bad, declines, errs, or needs a missing package."""
    plant_in(
        "cpu",
        "if __import__('state').IS == 'b': y[x == 2] = 7",
        before="if 'x' not in feeds and __import__('state').IS == 'e': raise RuntimeError('not today')",
        opening="if b'canary' not in model and __import__('state').IS == 'd': raise Declined(Refusal.OPSET)",
    )

    def call(letters):
        for minor, letter in enumerate(letters, 20):
            files = {"state.py": f"IS = '{letter}'", "ours.pth": str(OURS)}
            publish(PACKAGE, f"1.{minor}.0", files, "Requires-Dist: nowhere\n" * (letter == "m"))

    return call


@pytest.fixture
def failing_index(monkeypatch):
    class Unavailable(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(503)

        def log_message(self, *arguments):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Unavailable) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")

        def use():
            monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://127.0.0.1:{server.server_port}/simple")
            monkeypatch.setenv("UV_HTTP_RETRIES", "0")

        yield use
        server.shutdown()


def statuses(timeline):
    return {item["version"]: item["status"] for item in timeline["releases"]}


def test_bisect_finds_both_ends_and_steps_over_what_did_not_run(ovcheck, history):
    history("ggbbbmdg")
    result = ovcheck(*BISECT)
    (timeline,) = result.report["bisect"]
    assert (result.code, timeline["introduced"], timeline["fixed"]) == (1, "1.22.0", "1.27.0")
    assert statuses(timeline)["1.25.0"] == statuses(timeline)["1.26.0"] == "unchecked"
    assert "Introduced in 1.22.0. Fixed after 1.24.0, and no later than 1.27.0." in result.prose
    assert "the index has no package nowhere" in result.prose
    assert "1.20.0" not in result.report["releases"]["tried"]
    assert result.err.count("installing") == result.report["releases"]["installs"]
    assert timeline["fault"] in [fault["id"] for fault in result.report["faults"]]
    assert ovcheck("diff", *[Path("last-report.json").rename("kept.json")] * 2).code == 0


def test_the_api_bisects_as_the_command_does(ovcheck, history, capfd):
    history("gbmg")
    report = api.bisect("case.yaml", PACKAGE, first="1.20", providers="cpu")
    assert capfd.readouterr() == ("", "")
    (timeline,) = report.timelines
    assert (report.ok, timeline.introduced, timeline.fixed) == (False, "1.21.0", "1.23.0")
    assert [item.status for item in timeline.releases] == ["passes", "fails", "unchecked", "passes"]
    assert timeline.fault in [fault.id for fault in report.faults]
    assert report.releases.tried == report.releases.listed == ["1.20.0", "1.21.0", "1.22.0", "1.23.0"]
    (unchecked,) = report.releases.unchecked
    assert "the index has no package nowhere" in unchecked.reason
    assert "Introduced in 1.21.0. Fixed after 1.21.0, and no later than 1.23.0." in str(report)
    printed = ovcheck(*BISECT, "--from", "1.20").report
    returned = json.loads(report.to_json())
    assert (returned["bisect"], returned["runs"]) == (printed["bisect"], printed["runs"])


def test_the_api_bisects_a_dict_and_is_ok_only_if_a_release_ran_it(history):
    history("bgd")
    case = {"op": "Relu", "opset": 14, "sweep": [1, 2]}
    clean = api.bisect(case, PACKAGE, first="1.21", last="1.21", providers="cpu")
    assert (clean.ok, clean.timelines, clean.releases.tried) == (True, [], ["1.21.0"])
    nothing = api.bisect(case, PACKAGE, first="1.22", providers="cpu")
    assert not nothing.ok and "no pass" in nothing.errors[0] and nothing.errors[0] in str(nothing)


def test_the_api_refuses_what_bisect_cannot_take(publish, failing_index, tmp_path):
    with pytest.raises(api.InputError, match="Did you mean Relu"):
        api.bisect({"op": "Rellu"}, PACKAGE)
    with pytest.raises(TypeError, match="envs"):
        api.bisect("case.yaml", PACKAGE, envs="latest")
    failing_index()
    with pytest.raises(api.MeasurementError, match="the package index cannot be reached"):
        api.bisect(tmp_path / "case.yaml", PACKAGE)


def test_a_release_whose_calls_fail_has_not_fixed_a_wrong_value(ovcheck, history):
    history("be")
    wrong, error = sorted(ovcheck(*BISECT).report["bisect"], key=lambda item: "not today" in item["title"])
    assert (wrong["introduced"], wrong["fixed"], statuses(wrong)["1.21.0"]) == (None, None, "unchecked")
    assert (error["introduced"], error["fixed"]) == ("1.21.0", None)


def test_bisect_passes_only_if_a_release_ran_the_case(ovcheck, history):
    history("bgd")
    clean = ovcheck(*BISECT, "--from", "1.21")
    assert (clean.code, clean.report["bisect"]) == (0, [])
    assert "stepped over 1.22.0" in clean.prose
    nothing = ovcheck(*BISECT, "--from", "1.22", "--to", "1.22")
    assert (nothing.code, nothing.report["releases"]["installs"]) == (3, 0)
    assert "no pass" in nothing.err


def test_what_a_provider_does_not_support_is_told(ovcheck, history, plant_in):
    history("b")
    plant_in("openvino", before="if 'x' not in feeds: raise RuntimeError('Relu is not supported')")
    assert "Not supported by openvino@1.20.0" in ovcheck("bisect", "case.yaml", "--package", PACKAGE).prose


@pytest.mark.parametrize(("letter", "code"), [("g", 3), ("b", 1)])
def test_a_provider_that_no_release_ran_is_told_and_is_no_pass(ovcheck, history, plant_in, letter, code):
    history(letter)
    plant_in("openvino", opening="if b'canary' not in model: raise Declined(Refusal.OPSET)")
    result = ovcheck("bisect", "case.yaml", "--package", PACKAGE)
    assert (result.code, "on openvino, so this is no pass" in result.err) == (code, code == 3)
    assert "openvino@1.20.0 was not checked" in result.prose


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("bisect", "case.yaml", "--package", "onnxruntim"), "Did you mean onnxruntime"),
        (("bisect", "case.yaml", "--package", "openvino"), "the index has no package openvino"),
        ((*BISECT, "--from", "new"), "is no version"),
        ((*BISECT, "--from", "2", "--to", "1"), "Swap them"),
        ((*BISECT, "--from", "2"), "The newest is 1.20.0"),
        ((*BISECT, "--provider", "openvino-native"), "has no provider"),
        (("run", "case.yaml", "--env", "onnxruntime-nonesuch"), "no package onnxruntime-nonesuch"),
    ],
)
def test_wrong_input_gets_one_line(ovcheck, publish, arguments, words):
    publish(PACKAGE, "1.20.0")
    result = ovcheck(*arguments)
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert words in result.err


def test_an_unreachable_index_gets_one_line(ovcheck, publish, failing_index):
    failing_index()
    for arguments in (BISECT, *(("run", "case.yaml", "--env", env) for env in ("latest", "openvino"))):
        result = ovcheck(*arguments)
        assert (result.code, result.err.count("\n")) == (3, 1)
        assert "the package index cannot be reached" in result.err


@pytest.fixture
def publish_onnxruntime(publish, plant_in):
    """Our own build under the name `onnxruntime`. Its CPU provider is wrong unless it is `fixed`."""
    plant_in("cpu", "if not os.path.exists(sys.prefix + '/fixed'): y[x == 2] = 7")
    publish("openvino", "2030.1.0")

    def call(version, fixed):
        lend = f"import sys; sys.path.append({str(OURS)!r}); import numpy, onnxruntime; del sys.path[-1]"
        files = {"ours.pth": lend} | ({f"onnxruntime-{version}.data/data/fixed": ""} if fixed else {})
        publish("onnxruntime", version, files)

    return call


def test_latest_follows_the_index_and_heads_the_bug_report(ovcheck, publish_onnxruntime, failing_index):
    run = ("run", "case.yaml", "--provider", "cpu")
    fault = ovcheck(*run).report["faults"][0]["id"]
    assert "add --env default --env latest" in ovcheck(*run, "--fault", fault).out
    both = (*run, "--env", "default", "--env", "latest", "--fault", fault)
    publish_onnxruntime("1.40.0", fixed=False)
    assert ovcheck(*both).out.splitlines()[0].endswith("(still in onnxruntime 1.40.0)")
    publish_onnxruntime("1.41.0", fixed=True)
    fixed = ovcheck(*both).out
    assert fixed.splitlines()[0].endswith("(not in onnxruntime 1.41.0)") and "File this at" not in fixed
    ovcheck(*run, "--repro", "repro")
    saved = ovcheck("run", "repro", *both[2:])
    assert saved.out.splitlines()[0].endswith("(not in onnxruntime 1.41.0)") and fault in saved.out
    failing_index()
    offline = ovcheck(*run, "--env", "latest")
    assert (offline.code, offline.run()["env"]) == (0, "latest")
    assert "uses the cached onnxruntime 1.41.0 and openvino 2030.1.0" in offline.err


@pytest.mark.parametrize("setting", ["UV_OFFLINE", "uv.toml"])
def test_uv_set_to_be_offline_is_told(ovcheck, publish_onnxruntime, monkeypatch, setting):
    publish_onnxruntime("1.40.0", fixed=True)
    latest = ("run", "case.yaml", "--provider", "cpu", "--env", "latest")
    assert ovcheck(*latest).code == 0
    if setting == "uv.toml":
        Path(setting).write_text("offline = true")
    else:
        monkeypatch.setenv(setting, "1")
    offline = ovcheck(*latest)
    assert (offline.code, "uses the cached onnxruntime 1.40.0" in offline.err) == (0, True)
    search = ovcheck("bisect", "case.yaml", "--package", "onnxruntime")
    assert (search.code, "newer releases may be missing" in search.err) == (0, True)


def test_a_provider_is_shown_under_its_own_version(ovcheck, publish, publish_onnxruntime, change_runtime):
    publish_onnxruntime("1.40.0", fixed=False)
    change_runtime("openvino", packages=("openvino",))  # stands in for openvino-native
    result = ovcheck("run", "case.yaml", "--env", "onnxruntime==1.40.0 openvino==2030.1.0")
    assert "fault of cpu@1.40.0" in result.out
    assert "cpu@2030" not in result.out
    assert "openvino@2030.1.0" in result.out
    assert result.run(provider="cpu")["env"] == "2030.1.0"
    Path("last-report.json").rename("bad.json")
    report = api.run("case.yaml", envs=["onnxruntime==1.40.0 openvino==2030.1.0"])
    assert ("cpu@1.40.0" in str(report.faults[0]), report.faults[0].env) == (True, "2030.1.0")
    assert "cpu@2030" not in str(report)
    ovcheck("run", "case.yaml", "--provider", "openvino")
    changes = ovcheck("diff", Path("last-report.json").rename("good.json"), "bad.json")
    assert (changes.code, "cpu@2030" in changes.out) == (1, False)


def test_a_provider_that_nobody_asked_for_gets_no_notice(ovcheck, publish_onnxruntime, change_runtime):
    publish_onnxruntime("1.40.0", fixed=True)
    change_runtime("openvino", full_name="AbsentExecutionProvider")
    result = ovcheck("run", "case.yaml", "--env", "onnxruntime")
    assert (result.code, [run["provider"] for run in result.runs()]) == (0, ["cpu"])
    assert "not checked" not in result.prose
    named = ovcheck("run", "case.yaml", "--env", "onnxruntime", "--provider", "cpu", "--provider", "openvino")
    assert (named.code, named.run(provider="openvino")["status"]) == (3, "skipped")


def test_a_provider_that_disappears_is_lost(ovcheck, publish_onnxruntime, change_runtime):
    publish_onnxruntime("1.40.0", fixed=True)
    run = ("run", "case.yaml", "--env", "onnxruntime", "--baseline", "base.json")
    assert ovcheck(*run, "--update-baseline").code == 0
    change_runtime("openvino", full_name="AbsentExecutionProvider")
    result = ovcheck(*run)
    assert (result.code, [item["kind"] for item in result.report["changes"]["items"]]) == (1, ["lost"])
    assert "openvino was not checked" in ovcheck("run", "case.yaml").prose


@pytest.mark.parametrize(
    ("requirements", "numpy"),
    [
        (["onnxruntime<1.19"], "1.26.4"),
        (["onnxruntime"], "2.1.0"),
        (["onnxruntime<1.19", "numpy>2"], "2.1.0"),
    ],
)
def test_numpy_fits_the_release_unless_it_was_chosen(publish, requirements, numpy):
    publish("onnxruntime", "1.17.3")
    publish("onnxruntime", "1.19.0")
    assert packages_in(cached_python(requirements, print).parents[1])["numpy"] == numpy


def test_prune_removes_only_cached_environments(ovcheck, publish, tmp_path):
    publish("onnxruntime", "1.19.0")
    own = cached_python(["onnxruntime"], print).parents[1]
    for folder in (own.with_name("mine"), own.with_name("0" * 16), tmp_path / "linked"):
        folder.mkdir()
        (folder / "pyvenv.cfg").write_text("home = /\n" if folder.name[0] == "0" else "uv = 1\n")
    own.with_name("1" * 16).symlink_to(tmp_path / "linked")
    listing = ovcheck("envs").prose
    assert "onnxruntime 1.19.0, numpy 2.1.0" in listing
    assert "1 environment," in listing
    assert "Removed 1 environment," in ovcheck("envs", "--prune").prose
    assert {path.parent.name for path in own.parent.glob("*/pyvenv.cfg")} == {"mine", "0" * 16, "1" * 16}
    assert not own.exists()


def test_bisect_keeps_the_id_of_a_stored_fault(ovcheck, history):
    history("gb")
    (fault,) = ovcheck("run", "case.yaml", "--env", f"{PACKAGE}==1.21.0", "--provider", "cpu").report[
        "faults"
    ]
    stored = Path("last-report.json").read_text().replace(fault["id"], "feedfacecafe")
    Path("run.json").write_text(stored)
    result = ovcheck("bisect", "run.json", "--fault", "feedface", *BISECT[2:])
    assert [(item["fault"], item["introduced"]) for item in result.report["bisect"]] == [
        ("feedfacecafe", "1.21.0")
    ]
    assert "feedfacecafe" in result.out
    assert all(run["case"] == run["op"].lower() for run in result.report["runs"])
    shutil.copy("last-report.json", "bisect.json")
    assert ovcheck("report", "bisect.json").out == result.out
