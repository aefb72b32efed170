"""A runtime's whole error without its noise, the line that says the point, and whether that is a limit."""

import re

from ovcheck.runtimes.messages import FILLER_LINES, SIGNATURE, SOURCE_LOCATION, STATUS_PREFIX
from ovcheck.runtimes.worker.refusal_words import is_internal_error, says_unsupported

_MOST_LINES = 40  # from the end, where the cause is; a compiler may print a whole program before it
_LONGEST_LINE = 2000  # characters; a line may list each input of a node
_IN_A_PASS = "CALLBACK HAS THROWN"  # OpenVINO puts this between the name of a pass and its error
# What each layer of ONNX Runtime and OpenVINO adds as it passes an error on.
_WRAPPERS = re.compile(
    r"^.*Status Message: |^.*Exception while (?:Loading Network for graph \S+|Reading network): "
    rf"|Load model from .*? failed: ?|END: node: .*(?={_IN_A_PASS})"
    r"|Exception from \S+:\d+:|Check 'false' failed at \S+:\d+:|^\S+:\d+ (?=\S+:\d+ )"
    r"|FrontEnd API failed with GeneralFailure:|Errors during ONNX translation:"
)
# OpenVINO names a node that it makes by its type and a counter, which runs from the start of the process.
_NODE_TYPE = re.compile(r"(?:::|support )(\w+) ")
_NUMBERED_NAME = re.compile(r"(?<![\w/.])([A-Za-z][A-Za-z0-9]*)_\d+(?![\w/])")
_SUBGRAPH_COUNTER = re.compile(r"(?<=EP-subgraph)_[\d_]+")
_LINE_OF_A_LIST = re.compile(r"\n\s*(?=[*-] |\(\d)")  # it goes on with the sentence before it
# These quote names and source code, whose words say nothing of the error.
_QUOTED_CONTEXT = re.compile(r"While validating .*?':(?= |$)|Check '.*?' failed")
# A limit can be stated without the word "support": by what a kernel takes, or by what it was meant for.
_RESTRICTION = re.compile(
    r"\bby design\b|(?:must|needs? to|has to) be (?:known ?\()?(?:static|(?:a )?constant)\b"
    r"|\btype must be (?:one of )?\w+, \w+|\b\d-?D or \d-?D\b|\bcan (?:only )?be (?:set|used)\b.* when\b",
    re.IGNORECASE,
)
# With these, a restriction is a complaint: of the model, or of a node that a pass of OpenVINO made.
_COMPLAINT = re.compile(rf"\binvalid\b|{_IN_A_PASS}", re.IGNORECASE)


def whole_plain(message: str) -> str:
    """The lines of an error that hold something."""
    lines = [line.strip()[:_LONGEST_LINE] for line in message.splitlines() if line.strip()]
    return "\n".join(lines[-_MOST_LINES:])


def whole_native(message: str) -> str:
    """An error of ONNX Runtime or OpenVINO, without build paths, C++ signatures, wrappers and counters."""
    lines = []
    for line in message.splitlines():
        without_paths = SOURCE_LOCATION.sub(r"\1", STATUS_PREFIX.sub("", line))
        tidied = _WRAPPERS.sub("", SIGNATURE.sub(r"\1 ", without_paths))
        if not tidied.startswith(FILLER_LINES):
            lines.append(tidied)
    return whole_plain(_without_counters("\n".join(lines)))


def _without_counters(message: str) -> str:
    """The message less the numbers in names that the runtime made. A user's names must stay whole."""
    types = set(_NODE_TYPE.findall(message))
    message = _NUMBERED_NAME.sub(lambda name: name[1] if name[1] in types else name[0], message)
    return _SUBGRAPH_COUNTER.sub("", message)


def whole_tract(message: str) -> str:
    """The causes in an error of tract, without their numbers and any backtrace."""
    causes = message.partition("Stack backtrace:")[0]
    return whole_plain(re.sub(r"^\s*(?:\d+: |Caused by:)", "", causes, flags=re.MULTILINE))


def stated_limit(whole: str) -> str:
    """The first line in which the runtime says that it lacks something, or "" if it does not say so."""
    if is_internal_error(whole):
        return ""
    complains = bool(_COMPLAINT.search(whole))
    for line in _lines(whole):
        words = _QUOTED_CONTEXT.sub("", line)
        if says_unsupported(words) or (_RESTRICTION.search(words) and not complains):
            return line
    return ""


def point_of(whole: str) -> str:
    """The line that a report quotes: one that states a limit, or else the last, which has the cause."""
    line = stated_limit(whole) or _lines(whole)[-1]
    return line.rpartition(f"{_IN_A_PASS}: ")[2]


def _lines(whole: str) -> list[str]:
    """The message's lines, with the items of a list on the line that leads to them."""
    return _LINE_OF_A_LIST.sub(" ", whole).split("\n")
