"""Faults that need the optimizer, several threads or an earlier call, planted in real providers."""

import subprocess
import sys

import pytest

CHAIN = """
opset: 18
graph: |
  g (float[{n}] x0) => (float[{n}] y) {{ a = Neg(x0) b = Abs(a) c = Neg(b) y = Exp(c) }}
inputs: {{x0: [1, 2, 3, 4]}}
"""
STATIC, DYNAMIC = CHAIN.format(n=4), CHAIN.format(n="n")
SETTINGS = "self._session.get_session_options()"
ON_THREADS = f"{SETTINGS}.intra_op_num_threads > 1"
OPTIMIZED = f"int({SETTINGS}.graph_optimization_level) > 0"
COUNT = "self.calls = getattr(self, 'calls', 0) + 1"


def only_finding(result):
    (finding,) = result.findings()
    assert result.code == 1, result.out + result.err
    return finding


@pytest.mark.parametrize("provider", ["cpu", "openvino"])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [(f"{ON_THREADS} and self.calls % 17 == 5", "threads"), ("self.calls > 1", "later-call")],
)
def test_switching_one_thing_off_confirms_the_cause(run_case, plant_in, provider, fault, cause):
    plant_in(provider, f"y[1] += {fault}", before=COUNT)
    finding = only_finding(run_case(STATIC, "--provider", provider))
    assert (finding["cause"], finding["only_in"], finding["example"]["index"]) == (cause, "default", [1])


def test_the_optimizer_is_on_for_every_provider(run_case, plant_in):
    plant_in("openvino", f"y += {OPTIMIZED}")
    result = run_case(STATIC, "--provider", "openvino")
    finding = only_finding(result)
    assert (finding["cause"], finding["only_in"], finding["safe_optimizer"]) == (
        "optimizer",
        "default",
        "off",
    )
    assert (
        "Workaround: options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL"
        in result.out
    )


def test_the_pass_at_fault_is_named(run_case, plant_in):
    passes = "options['settings'].disabled_passes"
    opening = f"Session.bad = options['settings'].optimizer != 'off' and 'ReshapeFusion' not in {passes}"
    plant_in("cpu", "y += self.own", before="self.own = getattr(self, 'own', self.bad)", opening=opening)
    result = run_case(STATIC, "--provider", "cpu")
    finding = only_finding(result)
    assert (finding["optimizer_pass"], finding.get("only_in")) == ("ReshapeFusion", None)
    assert 'ort.InferenceSession(model, disabled_optimizers=["ReshapeFusion"])' in result.out


@pytest.mark.parametrize(
    ("fault", "options", "session"),
    [
        (ON_THREADS, ["--threads", "1"], {"optimizer": "all", "threads": 1}),
        (OPTIMIZED, ["--optimizer", "off"], {"optimizer": "off", "threads": 4}),
    ],
)
def test_users_who_deploy_otherwise_are_spared(run_case, plant_in, fault, options, session):
    plant_in("cpu", f"y += {fault}")
    result = run_case(STATIC, "--provider", "cpu", *options)
    assert (result.code, result.report["default_session"]) == (0, session)


def test_a_level_that_does_not_exist_is_refused(run_case):
    result = run_case(STATIC, "--optimizer", "extnded")
    assert (result.code, "Did you mean extended?" in result.err) == (2, True)


def test_a_fault_of_later_calls_is_not_laid_on_the_optimizer(run_case, plant_in):
    """Here the isolated run has it too, as its points share a session."""
    plant_in("cpu", "y += self.calls > 1", before=COUNT)
    finding = only_finding(run_case(STATIC.partition("inputs")[0], "--provider", "cpu"))
    assert (finding["cause"], finding.get("only_in")) == ("later-call", None)


@pytest.mark.parametrize("change", [">", "<"])
def test_a_dynamic_dimension_grows_and_shrinks_within_a_session(run_case, plant_in, change):
    plant_in("cpu", f"y += y.size {change} getattr(self, 'size', y.size); self.size = y.size")
    assert only_finding(run_case(DYNAMIC, "--provider", "cpu"))["cause"] == "later-call"


def test_a_size_that_no_session_takes_is_no_finding(run_case, plant_in):
    plant_in("cpu", "assert y.size == 4")
    assert run_case(DYNAMIC, "--provider", "cpu").code == 0


def test_a_graph_that_is_dynamic_only_in_name_passes(run_case):
    graph = "g (float[n] x) => (float[2, 2] y) <int64[2] s = {2, 2}> { a = Exp(x) y = Reshape(a, s) }"
    assert run_case(f"graph: '{graph}'\ninputs: {{x: [1, 2, 3, 4]}}").code == 0


def test_a_fault_that_a_default_session_lacks_says_so(run_case, plant_in):
    plant_in("openvino", f"y += not {OPTIMIZED}")
    result = run_case(STATIC, "--provider", "openvino")
    assert only_finding(result)["only_in"] == "isolated"
    assert "Only the isolated run fails: a default session does not have this fault." in result.prose


@pytest.mark.parametrize(("size", "code"), [(64, 0), (20_000, 1)])
def test_only_a_large_operator_runs_on_threads(run_case, plant_in, size, code):
    plant_in("cpu", f"y += {ON_THREADS}")
    result = run_case(f"op: Exp\ninputs: {{input: {{value: 1, shape: [{size}]}}}}", "--provider", "cpu")
    assert (result.code, result.run().get("default_session", False)) == (code, bool(code))


def test_a_node_that_is_left_to_the_cpu_provider_is_not_blamed_on_another(run_case, plant_in):
    """OpenVINO takes a lone Cast only behind an Identity node, which a default session does not add."""
    plant_in("openvino", f"y += {ON_THREADS} and not any(taken for *_, taken in self.placement())")
    case = "op: Cast\nattributes: {to: int32}\ninputs: {input: {value: 1, shape: [20000]}}"
    result = run_case(case, "--provider", "openvino")
    assert (result.code, result.run()["identities"]) == (0, 1)


def script_exit(folder, planted):
    """The script's exit code, on a runtime whose `run` has this statement after it."""
    (script,) = folder.glob("*/repro.py")
    code = f"""
import runpy, onnxruntime as ort
real = ort.InferenceSession.run
def run(self, *arguments):
    {COUNT}
    self._session, (y,) = self, real(self, *arguments)
    {planted}
    return [y]
ort.InferenceSession.run = run
runpy.run_path({str(script)!r})"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert "Traceback" not in done.stderr, done.stderr
    return done.returncode


@pytest.mark.parametrize(
    ("provider", "fault", "as_the_script_meets_it"),
    [
        ("cpu", f"y[1] += {ON_THREADS} and self.calls == 9", f"y[3] += {ON_THREADS} and self.calls == 700"),
        ("cpu", "y += y.size > getattr(self, 'size', y.size); self.size = y.size", None),
        ("openvino", "y += self.calls == 2", None),
        ("openvino", f"y += {OPTIMIZED}", None),
    ],
)
def test_the_script_reproduces_it(run_case, plant_in, tmp_path, provider, fault, as_the_script_meets_it):
    plant_in(provider, fault, before=COUNT)
    only_finding(run_case(DYNAMIC, "--provider", provider, "--repro", "repro"))
    assert script_exit(tmp_path / "repro", as_the_script_meets_it or fault) == 1
    assert script_exit(tmp_path / "repro", "pass") == 0
