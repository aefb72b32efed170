from ovcheck.render import changes, remarks
from ovcheck.results.remarks import Detail, Difference, Note, Reason, Remark, Text, quoted
from ovcheck.runtimes.worker.adapter import Refusal


def test_each_code_has_one_sentence():
    codes = [code for kind in (Reason, Note, Detail, Difference, Text, Refusal) for code in kind]
    assert sorted(map(repr, [*remarks.SENTENCES, *changes.SENTENCES])) == sorted(map(repr, codes))


def test_quoted_text_is_not_read_as_a_format():
    inner = quoted("{0} {:s point} %s")
    assert remarks.sentence(Remark(Reason.IN_WHOLE_MODEL, inner)) == "the whole model: {0} {:s point} %s"
