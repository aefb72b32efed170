import pytest
from hypothesis import given
from hypothesis import strategies as st

from ovcheck.text import decode

WESTERN = "aé€üñµ±“”–… \n:#[1]"  # noqa: RUF001
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]


@pytest.mark.parametrize("encoding", UNICODE)
@given(st.text(WESTERN + "日本語ж\u200b", max_size=12))
def test_unicode_reads_back(encoding, words):
    text = f"op: Relu\nname: {words}\n"
    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize("words", ["€", "Größe ±1", "café", "“quoted”", "5 µs …"])
def test_windows_1252_reads_back(words):
    text = f"op: Relu\nname: {words}\n"
    assert decode(text.encode("cp1252")) == text


def test_a_stray_nul_does_not_turn_a_file_into_utf_16():
    assert decode(b"op: Relu\nsweep: [1] \n\0") == "op: Relu\nsweep: [1] \n\0"
