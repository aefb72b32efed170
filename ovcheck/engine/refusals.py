"""Errors for which a provider is not blamed."""

from collections.abc import Iterator

from ovcheck.ir.graph import Graph, Subject, all_nodes
from ovcheck.operators.validity import tolerated
from ovcheck.results.kinds import FindingKind
from ovcheck.runtimes.client import Failure, Reply
from ovcheck.runtimes.worker.adapter import Declined, Refusal
from ovcheck.runtimes.worker.refusal_words import MISSING_LOCALE, NOT_UTF8


def decline_if_it_may_refuse(subject: Subject, reply: Reply) -> None:
    """Raises Declined for an error that is not the provider's fault, but the host's or the model's."""
    failures = (result for _, result in reply.slices if isinstance(result, Failure))
    error = next((failure for failure in failures if failure.kind is FindingKind.ERROR), None)
    if error is None:
        return
    if MISSING_LOCALE in error.message:
        raise Declined(Refusal.NO_LOCALE)
    if NOT_UTF8 in error.message and not all(map(_is_utf8, _stored_strings(subject))):
        raise Declined(Refusal.NO_SUCH_VALUES)
    computing = [node for node in subject.nodes if node.op != "Constant"]
    if computing and all(map(tolerated, computing)):  # the spec forbids the call
        raise Declined(Refusal.CANNOT_LOAD, error.point)


def _stored_strings(subject: Subject) -> Iterator[bytes]:
    """The strings in the subject's attributes and weights."""
    nodes = [node.proto for node in subject.nodes]
    if isinstance(subject, Graph):
        nodes = list(all_nodes(subject.model.graph))
        for tensor in subject.model.graph.initializer:
            yield from tensor.string_data
    for node in nodes:
        for attribute in node.attribute:
            yield from (attribute.s, *attribute.strings, *attribute.t.string_data)


def _is_utf8(text: bytes) -> bool:
    return text.decode(errors="ignore").encode() == text
