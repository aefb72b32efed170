"""The command line and the API refuse the same values, and each names the option in its own spelling."""

import re

import pytest

import ovcheck as api

CASE = "reducelogsumexp"
# The least that each command needs: its words, and the function with its arguments. No file is opened.
CALLS = {
    "run": (["run", CASE], api.run, {"cases": CASE}),
    "scan": (["scan"], api.scan, {}),
    "fuzz": (["fuzz"], api.fuzz, {}),
    "model": (["model", "a.onnx"], api.check_model, {"path": "a.onnx"}),
    "compare": (["compare", "a.onnx", "--as", "f16"], api.compare, {"original": "a.onnx", "as_dtype": "f16"}),
    "bisect": (["bisect", CASE, "--package", "openvino"], api.bisect, {"cases": CASE, "package": "openvino"}),
    "diff": (["diff", "a.json", "b.json"], api.diff, {"old": "a.json", "new": "b.json"}),
}
CHECKS = "run scan fuzz model"
NAN, INF = float("nan"), float("inf")
# The commands, the flag, the keyword, and the values that are wrong.
WRONG = [
    (f"{CHECKS} bisect", "--timeout", "timeout", [0.0, -1.0, NAN, INF, 2e6]),
    (f"{CHECKS} bisect compare", "--jobs", "jobs", [0, 257]),
    (f"{CHECKS} bisect", "--threads", "threads", [0, 257]),
    (f"{CHECKS} bisect", "--optimizer", "optimizer", ["fastest", ""]),
    (f"{CHECKS} diff", "--fail-on", "fail_on", ["grave", ""]),
    ("scan", "--opset", "opsets", [0]),
    ("fuzz", "--graphs", "graphs", [0]),
    ("fuzz model", "--time", "time", [0.0, NAN]),
    ("fuzz model compare", "--seed", "seed", [-1]),
    ("fuzz model", "--min-coverage", "min_coverage", ["-0.1", "90", "101%", "most", "nan"]),
    ("compare", "--tolerance", "tolerance", ["0", "0%", "1", "5", "-1%", "inf"]),
    ("compare", "--as", "as_dtype", ["int8", "float17"]),
    ("bisect", "--package", "package", ["numpy"]),
    ("bisect", "--from", "first", ["new"]),
    ("bisect", "--to", "last", ["old"]),
]


def refusals(ovcheck, command, flags, keywords):
    """The command line's message, and the API's."""
    words, function, arguments = CALLS[command]
    result = ovcheck(*words, *flags)
    assert (result.code, result.out) == (2, "")
    with pytest.raises(api.InputError) as raised:
        function(**arguments | keywords)
    return result.err, f"error: {raised.value}\n"


@pytest.mark.parametrize(("commands", "flag", "keyword", "values"), WRONG, ids=[row[2] for row in WRONG])
def test_a_wrong_value_gets_the_same_message(ovcheck, commands, flag, keyword, values):
    for command in commands.split():
        for value in values:
            printed, raised = refusals(ovcheck, command, [flag, value], {keyword: value})
            assert printed.startswith(f"error: {flag}")
            assert raised == printed.replace(flag, f"{keyword}=")


@pytest.mark.parametrize(
    ("command", "flags", "keywords"),
    [
        ("fuzz", ["--time", 1, "--graphs", 1], {"time": 1, "graphs": 1}),
        ("bisect", ["--from", "2", "--to", "1"], {"first": "2", "last": "1"}),
    ],
)
def test_options_that_clash_are_both_named(ovcheck, command, flags, keywords):
    printed, raised = refusals(ovcheck, command, flags, keywords)
    assert re.findall(r"--\w+", printed) == flags[::2]
    assert re.findall(r"(\w+)=", raised) == list(keywords)


@pytest.mark.parametrize("value", [1.5, "2", [2], NAN])
def test_the_api_takes_only_a_whole_number_for_a_count(value):
    with pytest.raises(api.InputError, match="graphs= takes a whole number"):
        api.fuzz(graphs=value)


@pytest.mark.parametrize("value", [0, 1, 5, -0.1, NAN, 10**400, [0.1]])
def test_a_share_that_is_a_number_is_held_to_the_same_rules(value):
    with pytest.raises(api.InputError, match="tolerance= "):
        api.compare("a.onnx", "b.onnx", tolerance=value)
