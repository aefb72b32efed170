"""A stored remark keeps its sentence and its code, and no more of its details than is read."""

import msgspec

from ovcheck.render.remarks import sentence
from ovcheck.results.remarks import Detail, Reason, Remark, Text, joined, quoted
from ovcheck.results.stored_remarks import RemarkOutline, RemarkReader, RemarkWriter


def stored(*remarks):
    writer = RemarkWriter(sentence)
    sentences = [writer.sentence(remark) for remark in remarks]
    reader = RemarkReader(writer.outlines())
    return [reader.remark(Remark, text) for text in sentences], msgspec.json.encode(writer.outlines())


def test_remarks_with_one_sentence_stay_apart():
    at_load = joined(quoted("bad node"), Remark(Detail.DOES_NOT_LOAD))
    remarks = [quoted("bad node"), at_load, quoted("bad node")]
    assert len({sentence(remark) for remark in remarks}) == 1
    again, _ = stored(*remarks)
    assert [remark.has(Detail.DOES_NOT_LOAD) for remark in again] == [False, True, False]
    assert {remark.first_quote for remark in again} == {"bad node"}


def test_a_part_can_be_taken_out_of_a_stored_remark():
    (again,), _ = stored(joined(quoted("bad node"), Remark(Detail.CPU_RAN, ["a"])))
    assert sentence(again.without(Detail.CPU_RAN)) == "bad node"


def test_names_that_the_sentence_only_counts_are_not_stored():
    remark = Remark(Reason.IN_NODES, op="Add", names=[f"node{n}" for n in range(9)], why=quoted("no kernel"))
    (again,), outlines = stored(remark)
    assert sentence(again) == sentence(remark) and again.named["why"] == quoted("no kernel")
    assert b"node8" not in outlines


def test_an_unknown_or_incomplete_outline_leaves_the_sentence():
    for code in ("Detail.OF_A_LATER_RELEASE", "Detail.OTHER_LAYOUT", "Detail.IN_ITEM", "Text.JOINED"):
        remark = RemarkReader({"words": [RemarkOutline(code)]}).remark(Remark, "words")
        assert (remark.code, sentence(remark)) == (Text.QUOTED, "words")
