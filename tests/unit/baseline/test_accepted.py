"""Which faults are accepted, worse or gone, and what an update keeps."""

import json
import threading
import time

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from ovcheck.baseline.accepted import updated_entries, with_accepted
from ovcheck.baseline.accepted_edit import update_accepted
from ovcheck.baseline.accepted_file import read_accepted
from ovcheck.errors import InputError, MeasurementError
from ovcheck.results.evidence import is_pass
from ovcheck.results.kinds import FindingKind, Severity, Status
from ovcheck.results.remarks import Note, Remark
from ovcheck.results.report import DefaultSession, Fault, Finding, Host, Report, Run

A, B, C = "a" * 12, "b" * 12, "012345670123"
OPS = ("Abs", "Add", "Exp")


def scan(faults, ops=OPS, severity=Severity.EXTREME, case=None, **changes):
    """`faults` gives the operators of each. They show in float32, and float16 is right."""
    runs = []
    for op in ops:
        found = [
            Finding(id_ + op, FindingKind.INF, None, 1, severity=severity)
            for id_ in faults
            if op in faults[id_]
        ]
        run = Run(case or op, op, 13, "float16", "cpu", "default", Status.OK, 10, [])
        runs += [
            run,
            replace(run, dtype="float32", findings=found, status=Status.DIVERGED if found else Status.OK),
        ]
    reached = {id_: [op for op in ops if op in faults[id_]] for id_ in faults}
    records = [
        Fault(
            id_, severity, "cpu", "default", own, None, f"{case}: gives inf", None, [id_ + op for op in own]
        )
        for id_, own in reached.items()
        if own
    ]
    report = Report(1, "0", True, Host("", "", ""), {}, runs, records, command="run" if case else "scan")
    return replace(report, **changes)


def with_float32(report, **changes):
    return replace(
        report, runs=[replace(run, **changes) if run.dtype == "float32" else run for run in report.runs]
    )


def update(path, report):
    update_accepted(path, lambda entries: updated_entries(report, entries))
    return path.read_bytes().decode()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "accepted.yaml"


def test_a_fault_that_was_looked_for_is_gone():
    entries = updated_entries(scan({A: ["Exp"], B: ["Abs", "Add"]}), [])
    report = with_accepted(scan({}, ["Exp", "Abs"]), entries)
    assert ([gone.id for gone in report.accepted.gone], report.accepted.unchecked) == ([A], 1)
    assert updated_entries(report, entries) == entries[1:]
    assert updated_entries(scan({}), entries) == []


@pytest.mark.parametrize(
    "report",
    [
        scan({}, ["Abs"]),
        scan({}, complete=False),
        scan({}, errors=["a provider is broken"]),
        scan({}, arguments=["--dtype float32"]),
        scan({}, arguments=["--opset 13"]),
        scan({}, case="Exp"),
        scan({}, default_session=DefaultSession("off", 1)),
        scan({}, provider_options={"cpu": {"a": "b"}}),
        with_float32(scan({}), status=Status.DECLINED),
        with_float32(scan({}), unchecked=1),
        with_float32(scan({}), opset=14),
        with_float32(scan({}), provider="openvino"),
        with_float32(scan({}), env="next"),
        with_float32(scan({}), nodes_on_cpu=["a"]),
        with_float32(scan({}), notes=[Remark(Note.NO_DEFAULT_SESSION)]),
    ],
)
def test_a_fault_that_was_not_looked_for_is_kept(report):
    entries = updated_entries(scan({A: ["Exp"]}), [])
    assert with_accepted(report, entries).accepted.gone == []
    assert updated_entries(report, entries) == entries


@pytest.mark.parametrize("how", [{"strict": True}, {"arguments": ["--exhaustive"]}, {"case": "mine"}])
def test_a_fault_is_gone_only_by_the_command_that_saw_it(how):
    entries = updated_entries(scan({A: ["Exp"]}, **how), [])
    assert updated_entries(scan({}), entries) == entries
    assert updated_entries(scan({}, **how), entries) == []


def test_a_fault_of_two_commands_goes_once_both_miss_it():
    entries = updated_entries(scan({A: ["Exp"]}, case="mine"), updated_entries(scan({A: ["Exp"]}), []))
    (entry,) = updated_entries(scan({}), entries)
    assert list(entry.seen) == [("cpu", "run mine")]
    assert updated_entries(with_float32(scan({}, case="mine"), points=9), [entry]) == [entry]
    assert updated_entries(scan({}, case="mine"), [entry]) == []


def test_a_narrowed_scan_and_a_full_one_share_an_entry():
    narrow = {"arguments": ["--dtype float32", "--opset 13"]}
    entries = updated_entries(scan({A: ["Exp"]}, **narrow), [])
    assert updated_entries(scan({}, **narrow), entries) == updated_entries(scan({}), entries) == []
    full = updated_entries(scan({A: ["Exp"]}), entries)
    assert (
        full == updated_entries(scan({A: ["Exp"]}), []) == updated_entries(scan({A: ["Exp"]}, **narrow), full)
    )


def test_a_worse_severity_or_a_new_operator_fails_again():
    entries = updated_entries(scan({A: ["Abs", "Add"]}), [])
    assert is_pass(with_accepted(scan({A: ["Abs"]}, severity=Severity.ACCURACY), entries))
    for report in (scan({A: ["Abs"]}, severity=Severity.SERIOUS), scan({A: OPS})):
        held = with_accepted(report, entries)
        assert (is_pass(held), [news.id for news in held.accepted.worse]) == (False, [A])
        assert is_pass(with_accepted(report, updated_entries(report, entries)))
    assert is_pass(with_accepted(scan({A: OPS}, fail_on=Severity.SERIOUS), entries))


def test_a_reworded_title_stays_until_the_fault_changes(path):
    path.write_text(text := update(path, scan({A: ["Abs"]})).replace("gives inf", "overflows"))
    assert update(path, scan({A: ["Abs"]})) == text
    assert "gives inf" in update(path, scan({A: OPS}))


def test_a_run_of_fewer_operators_does_not_lower_a_severity():
    entries = updated_entries(scan({A: OPS}), [])
    assert updated_entries(scan({A: OPS}, ["Abs"], Severity.ACCURACY), entries) == entries
    assert updated_entries(scan({A: OPS}, OPS, Severity.ACCURACY), entries)[0].severity == "accuracy"


OWN = f"""\
# Ours
  # Reviewed in May
  -   reason: |
        two lines,
        # and no comment
      id: {B}   # not quoted
      fault:
        severity: extreme  # for now
        provider: cpu
        title: "in #our words"
        owner: ada
      # below
      ticket: 007
      link: [https://example.org/1, https://example.org/2]

  # By hand
  - id: {C}
    reason: später
"""


def test_an_update_keeps_the_users_words(path):
    path.write_bytes(OWN.replace("\n", "\r\n").encode())
    report = scan({A: ["Abs"], B: ["Add"], C: ["Exp"]}, severity=Severity.SERIOUS)
    text = update(path, report)
    assert text.count("\n") == text.count("\r\n")
    own = [
        line
        for line in OWN.splitlines()
        if not line.startswith((" " * 8 + "s", " " * 8 + "p", " " * 8 + "ti"))
    ]
    own = [line for line in own if line.strip() not in ("fault:", "owner: ada")]
    assert [line for line in text.splitlines() if line in own] == own
    assert "owner: ada}  # for now\r\n" in text
    assert [entry.id for entry in read_accepted(path)] == [B, C, A]
    assert update(path, report) == text
    assert update(path, scan({})).split() == ["#", "Ours", "#", "Reviewed", "in", "May", "#", "By", "hand"]


@pytest.mark.parametrize(
    "save",
    [
        lambda data: json.dumps(data).encode(),
        lambda data: json.dumps(data, indent=2).encode("utf-16"),
        lambda data: yaml.safe_dump(data, explicit_start=True, explicit_end=True).encode("utf-8-sig"),
        lambda data: "\n".join(f"- {json.dumps(item)}" for item in data).encode(),
        lambda data: yaml.safe_dump_all([item] for item in data).encode(),
    ],
)
def test_it_reads_and_updates_the_same_however_it_was_saved(path, save):
    data = yaml.safe_load(update(path, scan({A: ["Abs"], C: ["Exp"]})))
    data[1] |= {
        "reason": "it's: ours, #1\nand more",
        "link": "https://example.org/?a=1#b",
        "owners": ["ada", 12, "12"],
    }
    path.write_text(yaml.safe_dump(data))
    later, entries = scan({B: ["Add"], C: ["Abs", "Exp"]}), read_accepted(path)
    path.write_bytes(save(data))
    assert read_accepted(path) == entries
    seen = {"scan": {"Abs": "float32@13:inf=1", "Exp": "float32@13:inf=1"}}
    updated = [item for items in yaml.safe_load_all(update(path, later)) for item in items or ()]
    assert updated[-1] == data[1] | {"fault": data[1]["fault"] | {"seen": seen}}
    assert read_accepted(path)[::-1] == updated_entries(later, entries)


@pytest.mark.parametrize("text", ["", "[]", "# none yet\n[]\n", "---\n", "# none yet"])
def test_an_empty_list_gets_entries(path, text):
    path.write_text(text)
    assert ("none yet" in update(path, scan({A: ["Abs"]}))) == ("none yet" in text)
    assert [entry.id for entry in read_accepted(path)] == [A]


def test_two_updates_at_once_keep_both_entries(path):
    """The first holds the list for long enough that the second would read it meanwhile."""
    reading = threading.Event()

    def slowly(entries):
        reading.set()
        time.sleep(0.3)
        return updated_entries(scan({A: ["Abs"]}, ["Abs"]), entries)

    first = threading.Thread(target=update_accepted, args=(path, slowly))
    first.start()
    reading.wait()
    update(path, scan({B: ["Add"]}, ["Add"]))
    first.join()
    assert {entry.id for entry in read_accepted(path)} == {A, B}


def test_a_reason_that_others_refer_to_is_not_dropped(path):
    text = update(path, scan({A: ["Abs"], B: ["Add"]})).replace('""', "&why known", 1).replace('""', "*why")
    path.write_text(text)
    with pytest.raises(MeasurementError, match=r"Write out each \*alias"):
        update(path, scan({B: ["Add"]}))
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("op: Exp", ":1: expected a list"),
        (f"- id: {A}\n- reason: none", ":2: this entry has no id"),
        ("- id: 12ab", ":1: id: '12ab' is no fault id"),
        (f"- id: {A}\n\n- id: {A}", f":3: the fault {A} is already on line 1"),
        (f"- id: {A}\n  fault: {{severity: serius}}", ":2: fault.severity: 'serius' is no severity. Did"),
        (
            f"- id: {A}\n  fault: {{seen: {{scan: {{Exp: float32}}}}}}",
            ":2: fault.seen.scan.Exp: expected variants",
        ),
        (f"- id: {A}\n  reason: a: b", ":2: not valid YAML"),
        (f"- id: {A}\n<<<<<<< HEAD\n- id: {B}\n", ":2: not valid YAML"),
    ],
)
def test_a_mistake_is_named_with_its_line(path, text, words):
    path.write_text(text)
    with pytest.raises(InputError) as error:
        read_accepted(path)
    assert f"{path}{words}" in str(error.value)


def test_the_first_format_keeps_opening(path):
    path.write_text(
        f'- id: "{A}"\n  fault: {{severity: extreme, provider: cpu, title: Exp gives inf, '
        "seen: {run mine: {Exp: float32@13/10~1}, scan: {Exp: float32@13}}}\n  reason: r\n  link: l\n"
    )
    assert is_pass(with_accepted(scan({A: ["Exp"]}), read_accepted(path)))
    assert read_accepted(path)[0].seen["cpu", "run mine"] == {("Exp", "float32", 13, 10, 1, ())}


FAULTS = st.dictionaries(st.sampled_from([A, B, C]), st.sets(st.sampled_from(OPS), min_size=1))
NAMES = st.none() | st.text("a :,#'\"{[é\xa0\u201c\u201d*&-", min_size=1, max_size=6)


@given(st.lists(st.tuples(FAULTS, st.sets(st.sampled_from(OPS), min_size=1), NAMES), max_size=3))
def test_an_update_accepts_its_run_and_a_second_changes_no_byte(tmp_path_factory, nights):
    path = tmp_path_factory.mktemp("accepted") / "list.yaml"
    for faults, ops, case in nights:
        report = scan(faults, sorted(ops), case=case)
        text = update(path, report)
        held = with_accepted(report, entries := read_accepted(path))
        assert is_pass(held) and not held.accepted.gone
        assert update(path, report) == text
        assert len(text.splitlines()) == 3 + 4 * len(entries)
