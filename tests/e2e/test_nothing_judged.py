"""What was not checked is said, even to a quiet nightly job."""

import errno
import os
import resource
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

GOOD = "{name: good, op: Relu, inputs: {X: [1]}}"
UNJUDGED = {
    "op: Gather, inputs: [[1, 2, 3], [0, 7]]": "the index 7 is outside [-3, 2]",
    "op: GatherND, inputs: [[[1, 2, 3]], [[0, -4]]]": "the index -4 is outside [-3, 2]",
    "op: NegativeLogLikelihoodLoss, inputs: [[[1, 2]], [5]]": "the label 5 is outside [0, 1]",
    "op: BitShift, dtype: uint8, attributes: {direction: LEFT}, inputs: [[1, 2], 9]": "X holds 1, Y is 9",
    "op: Cast, attributes: {to: int32}, inputs: [[nan]]": "Here input is nan",
    "op: Softmax, inputs: [[1, 2, 3, 4, 5, 6, 7, 8, inf]]": "Here input holds inf",
    "op: RandomUniformLike, opset: 14, attributes: {low: 2}, inputs: [[1]]": "give no range",
    "op: Erf, dtype: bfloat16, inputs: [[1]]": "(declined)",
}
CASES = [f"{{name: case{number}, {text}}}" for number, text in enumerate(UNJUDGED)]


def test_a_quiet_run_says_why_nothing_of_a_case_was_judged(run_case):
    result = run_case("\n---\n".join([GOOD, *CASES]), "--quiet")
    assert result.code == 3
    assert "good" not in result.out
    for told, words in zip(result.prose.split("nothing was judged.")[1:], UNJUDGED.values(), strict=True):
        assert words in told


def test_with_a_baseline_it_is_said_only_when_new(run_case):
    def night(*cases, update=True, code=0):
        options = ["--quiet", "--provider", "cpu", "--baseline", "b.json", *["--update-baseline"] * update]
        result = run_case("\n---\n".join([GOOD, *cases]), *options)
        assert result.code == code
        return result.prose

    assert "the index 7" in night(CASES[0])
    told = night(*CASES[:2], update=False, code=3)
    assert "the index -4" in told and "the index 7" not in told
    assert night(CASES[0], update=False) == ""


def test_a_run_on_zero_elements_says_so_in_every_format(run_case):
    empty = "{name: empty, op: Relu, inputs: {X: {shape: [0, 3], value: 1}}}"
    result = run_case(f"{GOOD}\n---\n{empty}", "--markdown", "r.md", "--html", "r.html", "--junit", "r.xml")
    words = "only their shape and dtype were checked"
    assert result.code == 0
    assert words in result.prose and words in result.run(case="empty", provider="cpu")["notes"][0]
    assert "notes" not in result.run(case="good", provider="cpu")
    assert all(words in Path(name).read_text() for name in ("r.md", "r.html", "r.xml"))
    root = ElementTree.parse("r.xml").getroot()
    assert "skipped" not in root.attrib and all("skipped" in suite.attrib for suite in root)


def test_case_files_with_latin_1_names_match_their_baseline(ovcheck, plant_in_cpu):
    plant_in_cpu("y = y + 1")
    for name in (b"caf\xe9.yaml", b"caf\xe8.yaml"):
        Path(os.fsdecode(name)).write_text("{op: Relu, inputs: {X: [1]}}")
    first = ovcheck("run", ".", "--baseline", "b.json", "--update-baseline")
    assert [run["case"] for run in first.runs()] == ["caf\\udce8", "caf\\udce9"]
    second = ovcheck("run", ".", "--baseline", "b.json", "--quiet")
    assert (second.code, second.out) == (0, "")


@pytest.mark.parametrize("limit", [5, 9, 12])
def test_too_few_file_descriptors_to_start_is_exit_3(limit):
    done = subprocess.run(
        [sys.executable, "-m", "ovcheck", "run", "reducelogsumexp"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 3
    assert "ulimit -n" in done.stderr and "Traceback" not in done.stderr


def test_a_provider_without_file_descriptors_is_not_at_fault(run_case, plant_in_cpu):
    plant_in_cpu(f"raise OSError({errno.EMFILE}, os.strerror({errno.EMFILE}))")
    result = run_case(GOOD)
    assert (result.code, result.findings()) == (3, [])
    assert "ulimit -n" in result.err
