"""Timing cases on the real providers. Nothing here depends on how fast the machine is."""

import sys
import textwrap
from pathlib import Path

import pytest

from ovcheck.casefile.discover import bundled_folder
from ovcheck.timing import check, rounds

RELU = "op: Relu\ninputs: {X: {shape: [n], random: {}}}\n"
SIZES = "timing: {n: [1000, 2000, 4000], growth: linear}\n"
CPU = ("--provider", "cpu")


@pytest.fixture(autouse=True)
def few_rounds(monkeypatch):
    monkeypatch.setattr(rounds, "_ROUNDS", 1)


@pytest.fixture
def planted_rounds(monkeypatch):
    """Outputs are really checked, but no process is started to time them."""
    monkeypatch.setattr(rounds, "_PROFILED_ROUNDS", 0)

    def plant(seconds):
        def ask(self, series, request, tensors=()):
            timed = request["task"] == "time"
            return {"seconds": seconds(series, len(tensors[0])) if timed else 1e-6, "spent": 0}, []

        monkeypatch.setattr(rounds.TimedProcesses, "ask", ask)

    return plant


@pytest.fixture
def ways(tmp_path):
    return lambda text: (tmp_path / "ways.py").write_text(textwrap.dedent(text).lstrip("\n"))


def functions(*names):
    return "alternatives:\n" + "".join(f"  {name}: {{python: 'ways.py:{name}'}}\n" for name in names)


def by_way(result, provider=None):
    runs = result.runs(provider=provider) if provider else result.runs()
    return {run["timing"].get("alternative", ""): run for run in runs}


def small_sequence_case():
    text = (bundled_folder() / "timing" / "sequenceinsert.yaml").read_text()
    return text.replace("500, 1000, 2000, 4000, 8000", "16, 32, 64")


def test_an_op_is_timed_on_each_provider_in_several_processes(run_case, monkeypatch):
    monkeypatch.setattr(rounds, "_ROUNDS", 2)
    result = run_case(RELU + "timing: {n: [40, 10, 2e1], growth: linear}")
    assert result.code == 3
    for provider in ("cpu", "openvino"):
        run = result.run(provider=provider)
        assert [(size["n"], size["bytes"]) for size in run["sizes"]] == [(10, 80), (20, 160), (40, 320)]
        assert all(0 < size["low"] <= size["median"] <= size["high"] for size in run["sizes"])
        assert run["timing"]["interval"][0] <= run["exponent"] <= run["timing"]["interval"][1]
        assert run["timing"]["processes"] == 2
        assert [node["provider"] for node in run["timing"]["nodes"]] == [provider]
    assert "too small" in result.prose


def test_growth_and_slowness_are_findings_of_the_run_that_has_them(run_case, planted_rounds):
    planted_rounds(lambda series, n: 1e-7 * n ** (2 if series.target.provider == "openvino" else 1))
    result = run_case(RELU + SIZES)
    assert result.code == 1
    assert result.run(provider="cpu")["status"] == "ok"
    assert result.run(provider="openvino")["exponent"] == 2
    assert [finding["kind"] for finding in result.findings(provider="openvino")] == ["growth", "slow"]


def test_a_baseline_accepts_known_growth_and_catches_a_slowdown(run_case, planted_rounds):
    unit = [1e-7]
    planted_rounds(lambda series, n: unit[0] * n**2)
    arguments = (RELU + SIZES, *CPU, "--baseline", "known.json")
    run_case(*arguments, "--update-baseline")
    assert run_case(*arguments).code == 0
    unit[0] *= 1000
    result = run_case(*arguments)
    assert result.code == 1
    assert "slower" in result.prose


def test_a_slowdown_that_fresh_processes_do_not_show_is_no_finding(run_case, planted_rounds, monkeypatch):
    unit = [1e-7]
    planted_rounds(lambda series, n: unit[0] * n)
    arguments = (RELU + SIZES, *CPU, "--baseline", "known.json")
    run_case(*arguments, "--update-baseline")
    unit[0] *= 1000

    def when_the_machine_is_quiet(*arguments):
        unit[0] = 1e-7
        rounds.time_again(*arguments)

    monkeypatch.setattr(check, "time_again", when_the_machine_is_quiet)
    assert (run_case(*arguments).code, unit) == (0, [1e-7])


def cliff(n):
    """Linear but for one steep step, and too slow for a cache to explain it."""
    return 1e-5 * n * (3 if n == 4000 else 1)


def test_growth_that_stays_unclear_gets_more_rounds_and_is_unjudged(run_case, planted_rounds):
    planted_rounds(lambda series, n: cliff(n) if series.target.provider == "cpu" else 1e-5 * n)
    result = run_case(RELU + SIZES, "--markdown", "r.md", "--html", "r.html", "--junit", "r.xml")
    unclear, kept = result.run(provider="cpu"), result.run(provider="openvino")
    assert (unclear["status"], unclear["timing"]["growth"]) == ("unjudged", "unclear")
    assert (kept["status"], kept["timing"]["growth"]) == ("ok", "kept")
    assert [run["timing"]["processes"] for run in (unclear, kept)] == [3, 1]
    assert "not steadily" in unclear["reason"]
    assert "over 1 to 3 processes" in result.prose
    assert "cpu is ok" not in result.prose
    for name in ("r.md", "r.html", "r.xml"):
        assert "not steadily" in Path(name).read_text()


@pytest.mark.parametrize(("power", "status"), [(1, "ok"), (2, "diverged")])
def test_more_rounds_outvote_a_disturbed_process(run_case, planted_rounds, monkeypatch, power, status):
    """Long rounds end after three, and then a single process is more than a fifth of them."""
    monkeypatch.setattr(rounds, "_ROUNDS", 5)
    monkeypatch.setattr(rounds, "_LONG_ROUND_SECONDS", 0)
    disturbed = {1: {(0, 4000), (1, 4000)}, 2: {(0, 1000)}}[power]

    def seconds(series, n):
        return 0.01 * (n / 1000) ** power * (3 if (len(series.calibrations), n) in disturbed else 1)

    planted_rounds(seconds)
    run = run_case(RELU + SIZES, *CPU).run()
    assert (run["status"], run["timing"]["processes"]) == (status, 5)


def test_noise_that_looks_like_a_fixed_cost_gives_no_finding(run_case, planted_rounds):
    """The first process is slow at the smallest size and at the largest."""
    first = {1000: 1.7, 8000: 1.3}
    planted_rounds(lambda series, n: 1e-5 * n * (1 if series.calibrations else first.get(n, 1)))
    run = run_case(RELU + "timing: {n: [1000, 2000, 4000, 8000], growth: linear}", *CPU).run()
    assert run["status"] == "ok"
    assert run["timing"]["processes"] > 1


def test_added_rounds_end_when_they_have_taken_too_long(run_case, planted_rounds):
    planted_rounds(lambda series, n: 1000 * cliff(n))
    result = run_case(RELU + SIZES, *CPU)
    assert (result.code, result.run()["timing"]["processes"]) == (3, 2)


def test_unclear_growth_hides_no_slow_run(run_case, planted_rounds):
    planted_rounds(lambda series, n: cliff(n) * (50 if series.target.provider == "openvino" else 1))
    result = run_case(RELU + SIZES)
    assert [run["status"] for run in result.runs()] == ["unjudged", "diverged"]
    assert [finding["kind"] for finding in result.findings(provider="openvino")] == ["slow"]
    assert "not steadily" in result.run(provider="openvino")["notes"][0]


def test_a_baseline_with_unclear_growth_still_catches_a_slowdown(run_case, planted_rounds):
    unit = [1]
    planted_rounds(lambda series, n: unit[0] * cliff(n) if series.target.provider == "cpu" else 1e-4 * n)
    arguments = (RELU + SIZES, "--baseline", "known.json")
    run_case(*arguments, "--update-baseline")
    assert run_case(*arguments).code == 0
    unit[0] = 25
    result = run_case(*arguments)
    assert result.code == 1
    assert "in the earlier report" in result.prose


def test_known_growth_that_turns_unclear_is_lost_and_not_fixed(run_case, planted_rounds):
    formula = [lambda n: 1e-8 * n**2]
    planted_rounds(lambda series, n: formula[0](n))
    arguments = (RELU + SIZES, *CPU, "--baseline", "known.json")
    run_case(*arguments, "--update-baseline")
    formula[0] = cliff
    assert [change["kind"] for change in run_case(*arguments).report["changes"]["items"]] == ["lost"]


def test_nodes_inside_a_loop_are_timed_by_name(run_case):
    result = run_case(small_sequence_case())
    ways = by_way(result, "cpu")
    assert ways[""]["sizes"][-1]["nodes"]["Loop_4/SequenceInsert_2"] > 0
    assert "SequenceInsert" not in {node["op"] for node in ways["scan-output"]["timing"]["nodes"]}
    assert all(run["status"] == "declined" and "sizes" not in run for run in result.runs(provider="openvino"))


def test_a_mixed_graph_says_who_ran_each_node(run_case):
    result = run_case(
        """
        graph: |
          g (float[n, 8] x) => (float[n, 8] y) { a = Exp(x) b = Neg(a) c = Abs(b) d = Relu(c) y = Hardmax(d) }
        timing: {n: [8]}
        """,
        "--provider",
        "openvino",
    )
    providers = {node["op"]: node["provider"] for node in result.run()["timing"]["nodes"]}
    assert providers == {"compiled": "openvino", "Hardmax": "cpu"}
    assert "openvino (mixed)" in result.out


@pytest.mark.usefixtures("planted_overflow")
def test_a_wrong_result_is_reported_and_not_timed(run_case, planted_rounds):
    planted_rounds(lambda series, n: 1e-5 * n)
    result = run_case("op: ReduceLogSumExp\ninputs: [{shape: [2, n], value: 100}]\n" + SIZES)
    run = result.run(provider="openvino")
    assert [finding["kind"] for finding in run["findings"]] == ["inf"]
    assert "sizes" not in run
    assert len(result.run(provider="cpu")["sizes"]) == 3


def test_a_size_past_the_timeout_ends_the_sizes(run_case):
    result = run_case(
        """
        graph: |
          g (int64 count) => (int64 total) <bool go = {1}, int64 zero = {0}> {
            total = Loop (count, go, zero) <body = b (int64 i, bool c, int64 s) => (bool d, int64 t) {
              d = Identity (c)
              t = Add (s, i)
            }>
          }
        inputs: {count: n}
        timing: {n: [2, 4, 8, 1e12, 2e12], growth: linear}
        """,
        *CPU,
        "--timeout",
        "1",
    )
    assert result.code == 3
    assert [size["n"] for size in result.run()["sizes"]] == [2, 4, 8]
    assert "ends before n = 1,000,000,000,000" in result.prose


def test_alternatives_must_agree(run_case, ways):
    ways("""
        import numpy as np
        def plain(x): return np.maximum(x.astype(float), 0)
        def set_up(n, X):
            print("noise on standard output")
            zeros = np.zeros(n, X.dtype)
            return lambda: np.maximum(X, zeros)
        def late(n, x): return np.maximum(x, 0) + (n > 10)
        def fails(n): return 1 / 0
        def dies(n): __import__("os").abort()
        def lacking(n): import no_such_package
    """)
    graphs = "".join(
        f"  {op}: {{graph: 'g (float[n] a) => (float[n] b) <float z = {{0}}> {{ b = {op}(a, z) }}'}}\n"
        for op in ("Max", "Min")
    )
    names = functions("plain", "set_up", "late", "fails", "dies", "lacking")
    result = run_case(RELU + "timing: {n: [10, 20]}\n" + names + graphs, *CPU, "--allow-code")
    runs = by_way(result)
    assert result.code == 1
    assert [name for name, run in runs.items() if "sizes" in run] == ["", "plain", "set_up", "Max"]
    kinds = {name: run["findings"][0]["kind"] for name, run in runs.items() if run["findings"]}
    assert kinds == {"late": "disagree", "fails": "error", "dies": "crash", "Min": "disagree"}
    assert "ways.py, line 8" in runs["fails"]["findings"][0]["message"]
    assert runs["lacking"]["status"] == "skipped"
    assert "no_such_package" in runs["lacking"]["reason"]


def test_python_runs_only_when_allowed(run_case, ways, tmp_path):
    ways("""
        open("ran", "w").close()
        def formula(n): return n * (n - 1) // 2
        def loop(n): return sum(range(n))
    """)
    case = "timing: {n: [10, 20]}\n" + functions("formula", "loop")
    refused = run_case(case)
    assert refused.code == 3
    assert all(run["status"] == "skipped" and "--allow-code" in run["reason"] for run in refused.runs())
    assert not (tmp_path / "ran").exists()
    assert [run["status"] for run in run_case(case, "--allow-code").runs()] == ["ok", "ok"]
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("code", "message"),
    [("def other(n): ...", "no function 'way'"), ("def way(size): ...", "'size'"), ("def way(", "line 1")],
)
def test_a_function_that_cannot_be_called_is_bad_input(run_case, ways, code, message):
    ways(code)
    result = run_case(RELU + "timing: {n: 4}\n" + functions("way"), *CPU, "--allow-code")
    assert result.code == 2
    assert "case.yaml:5" in result.err
    assert message in result.err


def test_two_sizes_with_a_promise_exit_2(run_case):
    assert run_case(RELU + "timing: {n: [1, 2], growth: linear}", *CPU).code == 2


def test_a_size_that_now_hangs_is_lost_coverage(run_case, ways):
    case = "timing: {n: [1, 2, 3]}\n" + functions("first", "second")
    arguments = (*CPU, "--allow-code", "--timeout", "1", "--baseline", "base.json")
    ways("def first(n): return n\nsecond = first")
    assert run_case(case, *arguments, "--update-baseline").code == 0
    ways("import time\ndef first(n): return n\ndef second(n): return time.sleep(60) if n > 2 else n")
    result = run_case(case, *arguments)
    assert result.code == 1
    assert "no longer finishes at n = 3" in result.prose


def test_another_environment_is_timed_on_its_own_runtime(run_case, tmp_path, monkeypatch):
    (tmp_path / "onnxruntime.py").write_text("raise ImportError('some other runtime')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    result = run_case("op: Relu\nsweep: [1]\ntiming: {}", *CPU, "--env", f"other={sys.executable}")
    assert (result.code, len(result.run()["sizes"])) == (0, 1)
