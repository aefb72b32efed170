"""Reads the accepted list, a stored format: keys are only ever added, and unknown ones are the user's."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from ovcheck.baseline.sightings import CommandLine, Seen, Sighting
from ovcheck.casefile.yaml_tree import YamlNode, parse_documents, read_text
from ovcheck.errors import Mistakes, suggest
from ovcheck.results.kinds import SEVERITIES, Severity

_ID = re.compile("[0-9a-f]{12}")
_VARIANT = re.compile(r"([^@]*)@(\d{1,9})(?:/(\d{1,20}))?(?:~(\d{1,9}))?((?::[a-z]+=\d{1,20})*)")
_SHOWN_CHARACTERS = 40  # of a wrong value, so that a message stays on its line
_RESTORE = "Restore it, or remove the key and run with --update-accepted."


@dataclass(frozen=True)
class Entry:
    """One accepted fault. An entry that was written by hand may hold no more than an id."""

    id: str
    severity: Severity = Severity.UNKNOWN  # which ranks as the worst
    target: str = ""
    title: str = ""
    seen: Seen = field(default_factory=dict)
    reason: str = ""
    link: str = ""
    other_ids: frozenset[str] = frozenset()  # that its findings have on their own, or by their looks
    fuzzed: bool = False  # a fuzz run saw it, and no run can show that those graphs are right
    # In an update, the entries whose reasons, links, other keys and comments this one takes over.
    sources: tuple[str, ...] = field(default=(), compare=False)

    @property
    def ops(self) -> list[str]:
        return sorted({item.op for items in self.seen.values() for item in items})


def read_accepted(path: Path) -> list[Entry]:
    return list(map(read_entry, entry_nodes(read_text(path), str(path))))


def entry_nodes(text: str, file: str) -> list[YamlNode]:
    """The YAML of each entry. Raises all the mistakes of the text together."""
    documents = parse_documents(text, file)
    mistakes = Mistakes(error for document in documents for error in document.mistakes)
    nodes: list[YamlNode] = []
    for document in documents:
        root = document.root
        if root is None:
            continue
        if not isinstance(root.value, list):
            fix = "Start each with '- id:', or name a new file and add --update-accepted."
            mistakes.add(root.error(f"expected a list of accepted faults. {fix}"))
        else:
            nodes += [node for node in root.value if node.value is not None]
    first_lines: dict[str, int] = {}
    for id_, node in mistakes.each(lambda node: (read_entry(node).id, node), nodes):
        if id_ in first_lines:
            fix = "Remove one of the entries."
            mistakes.add(node.error(f"the fault {id_} is already on line {first_lines[id_]}. {fix}"))
        else:
            first_lines[id_] = node.place.line
    mistakes.check()
    return nodes


def fields(node: YamlNode | None) -> dict[str, YamlNode]:
    """The items of a mapping, by their keys in lower case. Empty for a missing or empty node."""
    if node is None or node.value is None:
        return {}
    if not isinstance(node.value, dict):
        raise node.error(f"expected 'key: value' pairs. {_RESTORE}")
    return {key.lower(): item for key, item in node.value.items()}


def read_entry(node: YamlNode) -> Entry:
    keys = fields(node) if isinstance(node.value, dict) else {}
    if "id" not in keys:
        raise node.error("this entry has no id. Start it with '- id: ' and the id of a fault.")
    id_ = _checked_id(_words(keys["id"]), keys["id"])
    fault = fields(keys.get("fault"))
    severity = _words(fault.get("severity")).lower()
    if severity and severity not in SEVERITIES:
        hint = suggest(severity, SEVERITIES)
        raise fault["severity"].error(f"'{severity[:_SHOWN_CHARACTERS]}' is no severity. {hint}")
    target = _words(fault.get("provider"))
    seen = _read_seen(target, fault.get("seen"))
    if fields(fault.get("also_on")):
        for other_target, commands in fault["also_on"].mapping().items():
            seen |= _read_seen(other_target, commands)
    other_ids = [_checked_id(text, fault["other_ids"]) for text in _words(fault.get("other_ids")).split()]
    return Entry(
        id=id_,
        severity=Severity(severity),
        target=target,
        title=_words(fault.get("title")),
        reason=_words(keys.get("reason")),
        link=_words(keys.get("link")),
        seen=seen,
        other_ids=frozenset(other_ids),
        fuzzed=bool(_words(fault.get("fuzzed"))) and fault["fuzzed"].flag(),
    )


def _checked_id(text: str, node: YamlNode) -> str:
    """The text of that node as a fault's id, or an InputError."""
    if not _ID.fullmatch(text.lower()):
        fix = "Copy its 12 hex digits from the report."
        raise node.error(f"'{text[:_SHOWN_CHARACTERS]}' is no fault id. {fix}")
    return text.lower()


def _words(node: YamlNode | None) -> str:
    """All the text in a node, joined, because the user may give a list of links or any other structure."""
    if node is None or not node.value:
        return ""
    if isinstance(node.value, str):
        return node.text().strip()
    items = node.value.values() if isinstance(node.value, dict) else node.value
    return " ".join(map(_words, items))


def _read_seen(target: str, node: YamlNode | None) -> Seen:
    """Reads {COMMAND: {OPERATOR: VARIANTS}}."""
    if node is None or not fields(node):
        return {}
    seen = {}
    for command, ops in node.mapping().items():
        if fields(ops):
            sightings = [
                item for op, variants in ops.mapping().items() for item in _read_sightings(op, variants)
            ]
            seen[CommandLine(target, command)] = frozenset(sightings)
    return seen


def _read_sightings(op: str, node: YamlNode) -> list[Sighting]:
    """Reads an operator's variants, each as `variant_text` writes it."""
    sightings = []
    for text in _words(node).split() or [""]:
        match = _VARIANT.fullmatch(text)
        if not match:
            shown = text[:_SHOWN_CHARACTERS]
            raise node.error(f"expected variants such as float32@13, not '{shown}'. {_RESTORE}")
        opset, points, left_out = (int(number or 0) for number in match.group(2, 3, 4))
        failing = sorted((kind, int(count)) for kind, count in re.findall(r":(\w+)=(\d+)", match[5]))
        sightings.append(Sighting(op, match[1], opset, points, left_out, tuple(failing)))
    return sightings


def variant_text(item: Sighting) -> str:
    """A sighting as DTYPE@OPSET/POINTS~LEFT_OUT:KIND=COUNT, without the parts that are zero."""
    text = f"{item.dtype}@{item.opset}"
    if item.points:
        text += f"/{item.points}"
    if item.left_out:
        text += f"~{item.left_out}"
    for kind, count in item.failing:
        text += f":{kind}={count}"
    return text
