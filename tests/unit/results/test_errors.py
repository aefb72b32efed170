"""Ids rest on these readings of a runtime's message, so each is pinned on messages that runtimes gave."""

import json

import pytest

from ovcheck.fuzzing.symptom import failure_symptom
from ovcheck.results.errors import error_words
from ovcheck.results.kinds import FindingKind
from ovcheck.runtimes.client import Failure
from tests.support import ROOT

RECORDED = json.loads((ROOT / "tests" / "data" / "runtime-errors.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("recorded", RECORDED, ids=lambda recorded: recorded["symptom"][:30])
def test_a_message_reads_as_it_did_when_its_id_was_stored(recorded):
    assert " ".join(error_words(recorded["message"])) == recorded["words"]
    assert failure_symptom(Failure(FindingKind.ERROR, recorded["message"])).error == recorded["symptom"]
