"""Accepted lists and baselines, where experiments join look-alike findings, part them, or change ids."""

from typing import NamedTuple

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from ovcheck.api.merging import merged
from ovcheck.baseline.accepted import updated_entries, with_accepted
from ovcheck.baseline.accepted_edit import update_accepted
from ovcheck.baseline.accepted_file import Entry, read_accepted
from ovcheck.baseline.diff import compare
from ovcheck.baseline.presence import presence
from ovcheck.baseline.timelines import timelines
from ovcheck.errors import InputError
from ovcheck.render.accepted import accepted_lines
from ovcheck.render.fault import with_faults
from ovcheck.results.evidence import is_pass
from ovcheck.results.kinds import FindingKind, Presence, Severity, Status
from ovcheck.results.report import Finding, Fuzzing, Host, Report, Run, Shard, stable_id

A, B = "a" * 12, "b" * 12
OPS = ("Max", "Min", "Sum")
BOTH = ("cpu", "openvino")


class Bug(NamedTuple):
    """One finding. With no `fault`, only its looks group it."""

    op: str
    fault: str = ""
    probe: str = "ordinary"
    count: int = 10
    provider: str = "cpu"
    blamed: str = ""
    severity: Severity = Severity.SERIOUS
    cause: str | None = None
    lowered_from: Severity = Severity.UNKNOWN
    crash_place: str = ""


def night(*bugs, ops=OPS, providers=("cpu",), command="scan", **changes):
    runs = []
    for op in ops:
        for provider in providers:
            findings = [finding(bug, command) for bug in bugs if (bug.op, bug.provider) == (op, provider)]
            status = Status.DIVERGED if findings else Status.OK
            runs.append(Run(op, op, 13, "float32", provider, "default", status, 1000, findings))
    fuzzing = Fuzzing(0, 1, 1, [], 0, []) if command == "fuzz" else None
    report = Report(1, "0", True, Host("", "", ""), {}, runs, command=command, fuzzing=fuzzing)
    return with_faults(replace(report, **changes))


def finding(bug, command):
    facts = {
        key: getattr(bug, key) for key in ("fault", "blamed", "severity", "cause", "count", "lowered_from")
    }
    return Finding(
        stable_id(bug.op, bug.provider, bug.probe),
        FindingKind.VALUE,
        crash_place=bug.crash_place,
        probe=bug.probe if command == "scan" else "",
        root=stable_id(bug.op) if command == "fuzz" else "",
        **facts,
    )


def by_looks(*bugs):
    return [bug._replace(fault="", blamed="", crash_place="") for bug in bugs]


def listed(*bugs, **how):
    return updated_entries(night(*bugs, **how), [])


def news(report, entries):
    """What a quiet run tells: its lines about the list, and the id of each fault that is simply new."""
    held = with_accepted(report, entries)
    lines = [f"{label}: {text.rpartition('accepted: ')[2]}" for label, text in accepted_lines(held)]
    worse = {item.id for item in held.accepted.worse}
    return lines + [fault.id for fault in held.faults if not fault.accepted and fault.id not in worse]


def update(path, report):
    counts = update_accepted(path, lambda entries: updated_entries(report, entries))
    assert news(report, read_accepted(path)) == []
    return counts


@pytest.fixture
def path(tmp_path):
    return tmp_path / "accepted.yaml"


MAX, MIN, SUM = (Bug(op, A) for op in OPS)


@pytest.mark.parametrize("shorten", [lambda entry: entry, lambda entry: Entry(entry.id)])
def test_an_entry_for_look_alikes_accepts_only_those(shorten):
    entries = list(map(shorten, listed(*by_looks(MAX, SUM))))
    assert news(night(MAX, SUM), entries) == []
    assert news(night(MAX, MIN, SUM), entries) == ["worse: it now reaches Min."]
    assert not is_pass(with_accepted(night(MAX, MIN, SUM), entries))


def test_other_looks_in_an_accepted_variant_are_named():
    first, second = MAX._replace(probe="axis=1"), MAX._replace(probe="empty")
    assert news(night(first, second), listed(*by_looks(first))) == [
        "worse: it has 1 finding that no entry lists, first in Max (empty) on cpu."
    ]


def test_an_unlisted_part_passes_wherever_it_would_as_a_fault():
    slight = MIN._replace(severity=Severity.ACCURACY)
    entries = listed(*by_looks(MAX))
    assert is_pass(with_accepted(night(MAX, slight, fail_on=Severity.SERIOUS), entries))
    held = with_accepted(night(MAX, MIN), entries)
    known = replace(held, changes=compare(night(*by_looks(MIN)), held))
    assert (is_pass(known), accepted_lines(known)) == (True, [])
    new = replace(held, changes=compare(night(*by_looks(MAX)), held))
    assert (is_pass(new), len(accepted_lines(new))) == (False, 1)


def test_each_part_keeps_its_own_severity():
    extreme = MIN._replace(severity=Severity.EXTREME, cause="overflow")
    entries = listed(*by_looks(MAX, extreme))
    assert news(night(MAX, extreme._replace(severity=Severity.SERIOUS)), entries) == [
        "worse: it was accepted as extreme and is now serious."
    ]


def test_a_part_that_is_fixed_is_gone():
    entries = listed(*by_looks(MAX, MIN))
    held = with_accepted(night(MAX), entries)
    (of_min,) = listed(*by_looks(MIN))
    assert (is_pass(held), [item.id for item in held.accepted.gone]) == (True, [of_min.id])


def test_a_lowered_severity_keeps_its_entry():
    lowered = Bug("Max", severity=Severity.ACCURACY, lowered_from=Severity.SERIOUS)
    entries = listed(Bug("Max"))
    assert news(night(lowered), entries) == news(night(lowered._replace(fault=A)), entries) == []
    assert news(night(lowered._replace(lowered_from=Severity.UNKNOWN)), entries) != []


def test_updates_by_some_operators_lose_and_widen_nothing():
    entries = updated_entries(night(MAX, ops=["Max"]), listed(*by_looks(MAX, MIN)))
    assert news(night(MAX, MIN), entries) == []
    assert news(night(MAX, MIN, SUM), entries) == ["worse: it now reaches Sum."]
    (entry,) = updated_entries(night(MIN, ops=["Min"]), entries)
    (at_once,) = listed(MAX, MIN)
    assert (entry.id, entry.seen, entry.other_ids) == (A, at_once.seen, at_once.other_ids)


def test_an_entry_keeps_the_operators_that_an_update_did_not_run():
    wide = [bug._replace(cause="int32-narrowing") for bug in (MAX, MIN, SUM)]
    (entry,) = updated_entries(night(wide[0], ops=["Max"]), listed(*by_looks(*wide[:2])))
    assert (entry.id, news(night(*wide[:2]), [entry])) == (A, [])
    assert news(night(*wide), [entry]) == ["worse: it now reaches Sum."]


SPLIT = Bug("Max", A, "axis=1"), Bug("Max", B, "axis=2")


def test_look_alikes_that_are_two_faults_stay_accepted_in_both(path):
    update(path, night(*by_looks(*SPLIT)))
    path.write_text(path.read_text().replace('reason: ""', "reason: &why ours  # for now"))
    assert news(night(*SPLIT), read_accepted(path)) == []
    assert update(path, night(*SPLIT)) == (0, 2, 0)
    assert {entry.id: entry.reason for entry in read_accepted(path)} == {A: "ours", B: "ours"}
    assert news(night(*by_looks(*SPLIT)), read_accepted(path)) == []
    assert [line.split(":")[0] for line in news(night(SPLIT[0]), read_accepted(path))] == ["gone"]


THROUGH_OPENVINO = MAX._replace(provider="openvino", blamed="cpu")


def test_a_fault_of_two_providers_is_followed_on_each(path):
    update(path, night(*by_looks(MAX, THROUGH_OPENVINO), providers=BOTH))
    both = night(MAX, THROUGH_OPENVINO, providers=BOTH)
    assert news(both, read_accepted(path)) == []
    update(path, both)
    (entry,) = entries = read_accepted(path)
    assert (entry.target, sorted(item.target for item in entry.seen)) == ("cpu", list(BOTH))
    for provider in BOTH:
        alone = night(MAX, THROUGH_OPENVINO, providers=[provider])
        assert (news(alone, entries), updated_entries(alone, entries)) == ([], entries)
        assert news(night(providers=[provider]), entries) == []
    assert len(with_accepted(night(providers=BOTH), entries).accepted.gone) == 1
    more = night(THROUGH_OPENVINO._replace(count=20), providers=["openvino"])
    assert news(more, entries) == ["worse: it fails at 20 points, up from 10."]
    runs = [both.runs[0], replace(both.runs[1], findings=[], status=Status.DECLINED)]
    declined = with_faults(replace(both, runs=runs, faults=None))
    assert [item.id for item in with_accepted(declined, entries).accepted.lost] == [A]


def test_the_blamed_provider_alone_shows_nothing_of_another_providers_entry():
    entries = listed(THROUGH_OPENVINO, providers=["openvino"])
    assert (news(night(), entries), updated_entries(night(), entries)) == ([], entries)


@pytest.mark.parametrize("ids", [("", ""), (B, B), (A, ""), (A, B), ("", B)])
def test_another_id_or_none_wakes_nobody(ids):
    entries = listed(MAX, MIN)
    later = night(MAX._replace(fault=ids[0]), MIN._replace(fault=ids[1]))
    assert news(later, entries) == []
    assert news(night(MAX, MIN), updated_entries(later, entries)) == []


def test_a_night_with_no_ids_changes_no_entry():
    entries = listed(MAX, MIN)
    assert updated_entries(night(*by_looks(MAX, MIN)), entries) == entries
    assert updated_entries(night(MAX, *by_looks(MIN)), entries) == entries


def test_a_night_with_no_ids_still_tells_what_is_worse():
    assert news(night(Bug("Max", count=20)), listed(MAX)) == ["worse: it fails at 20 points, up from 10."]


def test_another_bug_with_the_same_looks_is_new_and_gets_no_reason():
    entries = listed(SPLIT[0])
    later = night(SPLIT[0], SPLIT[1]._replace(count=1))
    assert news(later, entries) == [B]
    assert [entry.sources for entry in updated_entries(later, entries)] == [(), ()]


@pytest.mark.parametrize("first", ["scan", "fuzz", "run"])
@pytest.mark.parametrize("then", ["scan", "fuzz", "run"])
def test_one_entry_accepts_its_root_in_every_command(first, then):
    entries = listed(MAX._replace(severity=Severity.EXTREME), command=first)
    later = night(MIN._replace(severity=Severity.EXTREME), ops=["Min"], command=then)
    assert news(later, entries) == (["worse: it now reaches Min."] if first == then != "fuzz" else [])
    assert "it was accepted as extreme" in news(night(MIN, ops=["Min"], command=then), entries)[0]


def test_a_scan_does_not_end_what_a_fuzz_run_saw():
    entries = updated_entries(night(MIN, command="fuzz"), listed(MAX))
    assert (news(night(), entries), updated_entries(night(), entries)) == ([], entries)
    assert news(night(*by_looks(MIN), command="fuzz"), updated_entries(night(MAX), entries)) == []


@pytest.mark.parametrize(
    ("before", "now", "new"), [(A, B, [B]), (A, A, []), (A, "", []), ("", B, []), ("", "", [])]
)
def test_a_fuzzed_graph_that_looks_alike_is_new_if_it_has_another_root(before, now, new):
    first, later = (night(Bug("Max", fault), ops=["Max"], command="fuzz") for fault in (before, now))
    entries = updated_entries(first, [])
    assert news(later, entries) == new
    assert [(fault.kind, fault.id) for fault in compare(first, later).faults] == [("new", id_) for id_ in new]
    updated = updated_entries(later, entries)
    assert (news(first, updated), news(later, updated)) == ([], [])
    if new:
        assert [entry.sources for entry in updated] == [(), ()]


def test_fuzzed_graphs_match_by_their_looks_under_another_label():
    first = night(MAX, ops=["Max"], command="fuzz", environments={"default": {}})
    later = night(MAX._replace(fault=B), ops=["Max"], command="fuzz", environments={"latest": {}})
    later = replace(later, runs=[replace(run, env="latest") for run in later.runs])
    assert compare(first, later).items == []


def test_a_fuzzed_graph_is_no_worse_than_the_worst_of_its_fault():
    first = night(MAX, MIN._replace(severity=Severity.EXTREME), ops=["Max", "Min"], command="fuzz")
    assert compare(first, night(MIN, ops=["Min"], command="fuzz")).items == []


@pytest.mark.parametrize("shorten", [lambda entry: entry, lambda entry: Entry(entry.id)])
@pytest.mark.parametrize("op", ["Max", "Min"])
def test_a_fault_with_the_id_of_some_look_alikes_does_not_widen_their_entry(shorten, op):
    crashes = night(Bug("Max", crash_place="here"), Bug("Min", crash_place="here"))
    entries = list(map(shorten, listed(Bug(op))))
    assert [line[:21] for line in news(crashes, entries)] == ["worse: it now reaches"]
    (entry,) = updated_entries(crashes, listed(Bug("Max"), Bug("Min")))
    assert (entry.ops, news(crashes, [entry])) == (["Max", "Min"], [])


@pytest.mark.parametrize("fault", ["", "that of the look-alikes"])
@pytest.mark.parametrize("shorten", [lambda entry: entry, lambda entry: Entry(entry.id)])
def test_an_entry_of_the_blamed_provider_does_not_accept_anothers_look_alikes(shorten, fault):
    (entry,) = listed(Bug("Max"))
    bugs = [bug._replace(fault=entry.id if fault else "") for bug in (MAX, THROUGH_OPENVINO)]
    assert news(night(*bugs, providers=BOTH), [shorten(entry)]) == [
        "worse: it has 1 finding that no entry lists, first in Max (ordinary) on openvino."
    ]


def test_an_entry_with_no_counts_is_for_look_alikes_in_every_command(path):
    update(path, night(Bug("Max")))
    (entry,) = read_accepted(path)
    fuzzed = night(Bug("Min", entry.id), command="fuzz")
    assert news(fuzzed, [entry]) == []
    path.write_text(path.read_text().replace(":value=10", ""))
    assert news(fuzzed, read_accepted(path)) == [entry.id]


def test_roots_that_only_a_wider_run_joins_have_one_entry():
    bugs = MAX._replace(crash_place="here"), Bug("Min", B, crash_place="here")
    entries = listed(*bugs)
    for bug in bugs:
        alone = night(bug, ops=[bug.op])
        assert (news(alone, entries), updated_entries(alone, entries)) == ([], entries)
        assert news(night(bug._replace(op="Sum"), command="fuzz"), entries) == []
        assert updated_entries(night(*bugs), updated_entries(alone, [])) == entries


@pytest.mark.parametrize(("kind", "told"), [(FindingKind.CRASH, 0), (FindingKind.VALUE, 1)])
def test_an_update_forgets_no_variant_of_a_crash_that_comes_and_goes(kind, told):
    def failing_in(dtype):
        (run,) = night(MAX, ops=["Max"]).runs
        findings = [replace(item, kind=kind) for item in run.findings]
        runs = [
            replace(run, dtype=name, findings=findings if name == dtype else []) for name in ("int8", "uint8")
        ]
        return with_faults(replace(night(), runs=runs, faults=None))

    entries = updated_entries(failing_in("uint8"), updated_entries(failing_in("int8"), []))
    assert len(news(failing_in("int8"), entries)) == told


WORDS = """\
# Ours

# About Max
- id: {0}  # first
  fault: {{severity: serious, owner: ada}}
  reason: |
    two lines,
    # and no comment
  link: &tracker https://example.org/1
  until: 2030-01-01

- id: "0123456789ab"
  reason: another fault
# About Min
-   reason: "we clip: first"  # checked
    # inside
    id: {1}
    fault:
      owner: bob  # for now
    link: *tracker  # the same
    tickets:
    - 7
    - 8
- {{id: {2}, reason: "", tickets: 9, link: [https://example.org/2]}}  # in braces
"""


@pytest.mark.parametrize("steps", [[OPS], [["Sum"], ["Max"], OPS]])
def test_joined_entries_keep_all_of_the_users_words(path, steps):
    path.write_text(WORDS.format(*(listed(Bug(op))[0].id for op in OPS)))
    for ops in steps:
        added, _, dropped = update(path, night(MAX, MIN, SUM, ops=ops))
        assert (added, dropped) == (0, 0)
    text = path.read_text()
    joined, other = yaml.safe_load(text)
    assert (joined["id"], other) == (A, {"id": "0123456789ab", "reason": "another fault"})
    assert joined["reason"] == ["two lines,\n# and no comment\n", "we clip: first"]
    assert joined["link"] == ["https://example.org/1", ["https://example.org/2"]]
    assert (sorted(joined["tickets"]), joined["until"].year) == ([7, 8, 9], 2030)
    assert joined["fault"]["owner"] == ["ada", "bob"]
    comments = [
        "Ours",
        "About Max",
        "first",
        "About Min",
        "checked",
        "inside",
        "for now",
        "the same",
        "in braces",
    ]
    assert [comment for comment in comments if text.count(f"# {comment}\n") != 1] == []
    assert text.index("# About Min") < text.index(A)


def test_a_wrong_other_id_is_named_with_its_line(path):
    path.write_text(f"- id: {A}\n  fault: {{other_ids: {B} 12}}")
    with pytest.raises(InputError, match=r":2: fault.other_ids: '12' is no fault id"):
        read_accepted(path)


BUGS = st.lists(
    st.builds(
        Bug,
        op=st.sampled_from(OPS[:2]),
        fault=st.sampled_from(["", A, B]),
        probe=st.sampled_from(["axis=1", "axis=2", "empty"]),
        count=st.sampled_from([1, 10, 12, 40]),
        provider=st.sampled_from(BOTH),
        severity=st.sampled_from([Severity.SERIOUS, Severity.EXTREME]),
        blamed=st.just(""),
        crash_place=st.sampled_from(["", "", "here"]),
        cause=st.sampled_from([None, "int32-narrowing"]),
        lowered_from=st.just(Severity.UNKNOWN),
    ),
    unique_by=lambda bug: (bug.op, bug.probe, bug.provider),
    max_size=5,
)
NIGHTS = st.tuples(BUGS, st.sampled_from([OPS, ["Max"]]), st.sampled_from([BOTH, ["cpu"]]))


@given(st.lists(NIGHTS, max_size=3))
def test_an_update_accepts_its_run_and_a_second_changes_no_byte(tmp_path_factory, nights):
    path = tmp_path_factory.mktemp("accepted") / "list.yaml"
    for number, (bugs, ops, providers) in enumerate(nights):
        report = night(*bugs, ops=ops, providers=providers)
        update(path, report)
        path.write_text(text := path.read_text().replace('reason: ""', f"reason: night {number}"))
        update(path, report)
        assert path.read_text() == text


@given(BUGS, st.data())
def test_entries_for_look_alikes_accept_the_same_findings_under_any_ids(bugs, data):
    before, after = night(*by_looks(*bugs), providers=BOTH), night(*bugs, providers=BOTH)
    entries = [entry for entry in updated_entries(before, []) if data.draw(st.booleans())]
    assert (
        with_accepted(after, entries).accepted_findings()
        == with_accepted(before, entries).accepted_findings()
    )
    changes = compare(before, after)
    assert (changes.items, changes.faults) == ([], [])


def test_a_baseline_tells_changes_under_the_joined_fault():
    changes = compare(night(*by_looks(MAX)), night(MAX, MIN))
    assert [(fault.kind, fault.id) for fault in changes.faults] == [("worse", A)]
    changes = compare(night(*by_looks(SPLIT[0])), night(SPLIT[1]))
    assert [(fault.kind, fault.id) for fault in changes.faults] == [("worse", B)]


def test_another_graph_of_a_known_fault_is_no_change():
    before = night(MAX, ops=["Max"], command="fuzz")
    assert compare(before, night(MIN, ops=["Min"], command="fuzz")).items == []
    other = compare(before, night(MIN._replace(fault=B), ops=["Min"], command="fuzz"))
    assert [(fault.kind, fault.id) for fault in other.faults] == [("new", B)]


@pytest.mark.parametrize(
    ("seen", "later", "providers", "expected"),
    [
        ([MAX, MIN], [MIN], ["cpu"], Presence.FAILS),
        ([MAX, THROUGH_OPENVINO], [], ["cpu"], Presence.PASSES),
        ([MAX, THROUGH_OPENVINO], [THROUGH_OPENVINO], BOTH, Presence.FAILS),
        ([MIN, THROUGH_OPENVINO], [], ["cpu"], Presence.UNCHECKED),
        ([THROUGH_OPENVINO], [], ["cpu"], Presence.UNCHECKED),
        ([THROUGH_OPENVINO], [MAX], ["cpu"], Presence.FAILS),
        ([MIN, THROUGH_OPENVINO], [Bug("Max", B)], BOTH, Presence.PASSES),
    ],
)
def test_a_release_passes_only_where_each_finding_could_show(seen, later, providers, expected):
    report = night(*seen, providers=BOTH)
    (fault,) = report.faults
    assert presence(report.members(fault), night(*later, providers=providers).runs)[0] is expected


def test_a_fault_is_bisected_on_the_provider_that_shows_it():
    bugs = {"1": [], "2": by_looks(THROUGH_OPENVINO), "3": [THROUGH_OPENVINO], "4": []}
    tried = {version: night(*found, providers=["openvino"]) for version, found in bugs.items()}
    (timeline,) = timelines(list(tried), tried)
    assert (timeline.fault, timeline.introduced, timeline.fixed) == (A, "2", "4")


def test_a_merged_report_accepts_and_ends_what_its_commands_would():
    entries = updated_entries(night(MIN._replace(fault=B), ops=["Min"], command="run"), listed(MAX))
    scan = night(MAX, ops=["Max"])
    both = with_faults(replace(merged({"a": scan, "b": night(ops=["Min"], command="run")}), faults=None))
    held = with_accepted(both, entries)
    assert (is_pass(held), [item.id for item in held.accepted.gone]) == (True, [B])
    assert updated_entries(both, entries) == listed(MAX)
    fuzzed = with_faults(replace(merged({"a": scan, "b": night(ops=["Min"], command="fuzz")}), faults=None))
    assert (news(fuzzed, entries), updated_entries(fuzzed, entries)) == ([], entries)


@pytest.mark.parametrize(
    "how", [{"excluded": ["Min"]}, {"shard": Shard(1, 2, "", operators={"Max": 1, "Sum": 1, "Min": 2})}]
)
def test_what_was_left_out_is_neither_gone_nor_fixed_nor_lost(how):
    before = night(MAX, MIN._replace(fault=B))
    later = night(MAX, ops=["Max", "Sum"], **how)
    entries = updated_entries(before, [])
    assert (news(later, entries), updated_entries(later, entries)) == ([], entries)
    changes = compare(before, later)
    assert (changes.items, changes.faults, changes.removed) == ([], [], [])
    assert [item.kind for item in compare(before, night(MAX, ops=["Max"], **how)).items] == ["lost"]
