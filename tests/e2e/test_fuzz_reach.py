"""`ovcheck fuzz` finds faults that need a body, a function, a real size, threads or a second call."""

import pytest

from ovcheck.fuzzing.graphs import finishing, generate

QUICKLY = ("--provider", "cpu", "--jobs", 1)
PARSED = "import onnx; parsed = onnx.load_from_string(model)"
IN_A_BODY = "[n for node in parsed.graph.node for item in node.attribute for n in item.g.node]"
IN_A_FUNCTION = "[n for function in parsed.functions for n in function.node]"


def swapping(nodes):
    """Statements that turn Sinh into Tanh among those nodes."""
    swap = f"[setattr(n, 'op_type', 'Tanh') for n in {nodes} if n.op_type == 'Sinh']"
    return f"{PARSED}; {swap}; model = parsed.SerializeToString()"


def spoiled_if(condition):
    """A statement that adds 1 to each input `x` for which the condition holds."""
    return f"feeds = {{name: x + 1 if {condition} else x for name, x in feeds.items()}}"


def planted(result, op="Sinh"):
    assert result.code == 1, result.err
    return [item for item in result.findings() if op in item["ops"] and item["severity"] == "serious"]


@pytest.fixture
def only_sinh(monkeypatch):
    """Every chain, in a body too, is one Sinh."""
    monkeypatch.setattr(generate, "draw_chain", lambda rng, named, quantized: [*named, "Sinh"])
    for share in ("_PATTERN", "_PATTERN_INSIDE", "_QUANTIZED", "_HOLDER"):
        monkeypatch.setattr(generate, share, 0)
    monkeypatch.setattr(generate, "_DTYPES", generate._DTYPES[:1])


@pytest.mark.parametrize("op", ["If", "Loop", "Scan"])
def test_a_fault_inside_a_body_keeps_its_body_and_its_case_shows_it(ovcheck, plant_in, only_sinh, op):
    plant_in("cpu", opening=swapping(IN_A_BODY))
    findings = planted(ovcheck("fuzz", op, "--graphs", 4, *QUICKLY, "--save-cases", "cases"))
    assert findings and all(op in item["ops"] for item in findings)
    assert min(len(item["ops"]) for item in findings) <= 4  # a Loop may need its condition
    assert ovcheck("run", "cases", *QUICKLY).code == 1


@pytest.mark.parametrize("op", ["If", "Loop", "SequenceMap"])
def test_a_fault_that_needs_no_body_loses_it(ovcheck, plant_in, only_sinh, op):
    plant_in("cpu", opening="""model = model.replace(b"Sinh", b"Tanh")""")
    assert [item["ops"] for item in planted(ovcheck("fuzz", op, "--graphs", 4, *QUICKLY))] == [["Sinh"]]


def test_a_fault_inside_a_function(ovcheck, plant_in, only_sinh, monkeypatch):
    monkeypatch.setattr(finishing, "_FUNCTIONS", 1)
    plant_in("cpu", opening=swapping(IN_A_FUNCTION))
    (finding,) = planted(ovcheck("fuzz", "Neg", "--graphs", 2, *QUICKLY, "--save-cases", "cases"))
    assert finding["ops"] == ["Sinh"] and finding["graph"].count("= local.") == 1
    assert ovcheck("run", "cases", *QUICKLY).code == 1


def test_a_fault_of_a_real_size_on_several_threads(ovcheck, plant_in, only_sinh, monkeypatch):
    monkeypatch.setattr(finishing, "_LARGE", 1)
    threads = "self._session.get_session_options().intra_op_num_threads"
    plant_in("cpu", before=spoiled_if(f"x.size > 9000 and {threads} > 1"))
    result = ovcheck("fuzz", "Neg", "--graphs", 3, *QUICKLY)
    assert result.findings() and all(item["cause"] == "threads" for item in result.findings())
    assert max(map(len, result.out.splitlines())) < 200


def test_a_fault_of_a_call_at_a_second_size(ovcheck, plant_in, only_sinh, monkeypatch):
    monkeypatch.setattr(finishing, "_SECOND_CALL", 1)
    monkeypatch.setattr(generate, "_DYNAMIC", 1)
    plant_in("cpu", before=spoiled_if("vars(self).setdefault(name, x.shape) != x.shape"))
    findings = ovcheck("fuzz", "Neg", "--graphs", 3, *QUICKLY).findings()
    assert findings and all(item["cause"] == "later-call" for item in findings)


def test_an_error_that_hides_a_crash_gives_way_to_it(ovcheck, plant_in, only_sinh, no_triggers, monkeypatch):
    monkeypatch.setattr("ovcheck.fuzzing.follow_up._MOST_CRASHES", 1)
    crash = "os.kill(os.getpid(), signal.SIGSEGV)"
    fault = f"if b'Sinh' in model: {crash} if b'Atan' not in model else sys.modules['no such module']"
    plant_in("cpu", opening=fault)
    findings = ovcheck("fuzz", "Atan", "--graphs", 1, *QUICKLY).findings()
    assert [(item["kind"], item["ops"]) for item in findings] == [("crash", ["Sinh"])]
