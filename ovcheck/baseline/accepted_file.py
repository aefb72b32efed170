"""Reads the accepted list, a stored format: keys are only ever added, and unknown ones are the user's."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from ovcheck.baseline.sightings import Seen, Sighting
from ovcheck.casefile.yaml_tree import YamlNode, parse_documents, read_text
from ovcheck.errors import InputError, Mistakes, suggest
from ovcheck.results.kinds import SEVERITIES, Severity
from ovcheck.text import grouped

_ID = re.compile("[0-9a-f]{12}")
_VARIANT = re.compile(r"([^@]*)@(\d{1,9})(?:/(\d{1,20}))?(?:~(\d{1,9}))?((?::[a-z]+=\d{1,20})*)")
_RESTORE = "Restore it, or remove the key and run with --update-accepted."


@dataclass(frozen=True)
class Entry:
    """One that was written by hand may hold no more than an id."""

    id: str
    severity: Severity = Severity.UNKNOWN  # which ranks as the worst
    target: str = ""
    title: str = ""
    seen: Seen = field(default_factory=dict)
    reason: str = ""
    link: str = ""

    @property
    def ops(self) -> list[str]:
        return sorted({item.op for items in self.seen.values() for item in items})


def read_accepted(path: Path) -> list[Entry]:
    return list(map(read_entry, entry_nodes(read_text(path), str(path))))


def entry_nodes(text: str, file: str) -> list[YamlNode]:
    """Raises all the mistakes of the text."""
    documents = parse_documents(text, file)
    mistakes = Mistakes(error for document in documents for error in document.mistakes)
    nodes: list[YamlNode] = []
    for root in filter(None, (document.root for document in documents)):
        if not isinstance(root.value, list):
            fix = "Start each with '- id:', or name a new file and add --update-accepted."
            mistakes.add(root.error(f"expected a list of accepted faults. {fix}"))
        else:
            nodes += [node for node in root.value if node.value is not None]
    entries = mistakes.each(lambda node: (read_entry(node).id, node), nodes)
    for (id_, first), *others in grouped(entries, lambda pair: pair[0]):
        twice = f"the fault {id_} is already on line {first.place.line}. Remove one of the entries."
        mistakes.add(*(node.error(twice) for _, node in others))
    mistakes.check()
    return nodes


def fields(node: YamlNode | None) -> dict[str, YamlNode]:
    """By keys in lower case."""
    if node is None or node.value is None:
        return {}
    if not isinstance(node.value, dict):
        raise node.error(f"expected 'key: value' pairs. {_RESTORE}")
    return {key.lower(): item for key, item in node.value.items()}


def read_entry(node: YamlNode) -> Entry:
    keys = fields(node) if isinstance(node.value, dict) else {}
    if "id" not in keys:
        raise node.error("this entry has no id. Start it with '- id: ' and the id of a fault.")
    if not _ID.fullmatch(id_ := _words(keys["id"]).lower()):
        raise keys["id"].error(f"'{id_[:40]}' is no fault id. Copy its 12 hex digits from the report.")
    fault = fields(keys.get("fault"))
    severity = _words(fault.get("severity")).lower()
    if severity and severity not in SEVERITIES:
        raise fault["severity"].error(f"'{severity[:40]}' is no severity. {suggest(severity, SEVERITIES)}")
    target, title = _words(fault.get("provider")), _words(fault.get("title"))
    reason, link = _words(keys.get("reason")), _words(keys.get("link"))
    return Entry(id_, Severity(severity), target, title, _seen(fault.get("seen")), reason, link)


def _words(node: YamlNode | None) -> str:
    """The user may give a list of links, or any other structure."""
    if node is None or node.value is None or isinstance(node.value, str):
        return (node and node.value and node.text().strip()) or ""
    return " ".join(map(_words, node.value.values() if isinstance(node.value, dict) else node.value))


def _seen(node: YamlNode | None) -> Seen:
    commands = node.mapping() if node and fields(node) else {}
    return {
        command: frozenset(
            item for op, variants in ops.mapping().items() for item in _sightings(op, variants)
        )
        for command, ops in commands.items()
        if fields(ops)
    }


def _sightings(op: str, node: YamlNode) -> list[Sighting]:
    def mistake(text: str) -> InputError:
        return node.error(f"expected variants such as float32@13, not '{text[:40]}'. {_RESTORE}")

    sightings = []
    for text in _words(node).split() or [""]:
        if not (match := _VARIANT.fullmatch(text)):
            raise mistake(text)
        opset, points, left_out = (int(number or 0) for number in match.group(2, 3, 4))
        failing = sorted((kind, int(count)) for kind, count in re.findall(r":(\w+)=(\d+)", match[5]))
        sightings.append(Sighting(op, match[1], opset, points, left_out, tuple(failing)))
    return sightings


def variant_text(item: Sighting) -> str:
    more = f"/{item.points}" * bool(item.points) + f"~{item.left_out}" * bool(item.left_out)
    failing = "".join(f":{kind}={count}" for kind, count in item.failing)
    return f"{item.dtype}@{item.opset}{more}{failing}"
