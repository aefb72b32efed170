import pytest
from hypothesis import assume, given, seed
from hypothesis import strategies as st

from ovcheck.text import decode

WESTERN = "aé€üñµ±“”–… \n:#[1]"  # noqa: RUF001
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]


@pytest.mark.parametrize("encoding", UNICODE)
@seed(1)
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


SYMBOLS = bytes(range(128, 256)).decode("cp1252", errors="ignore")
SHORT_FILES = ["op: Relu\nname: {}\n", "# {}\r\nop: Relu", "op: Relu # {}", '{{"name": "{}"}}']


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
def test_a_short_file_with_any_one_symbol_reads_back(encoding):
    texts = [form.format(symbol) for form in SHORT_FILES for symbol in SYMBOLS]
    assert [text for text in texts if decode(text.encode(encoding)) != text] == []


@seed(1)
@given(st.sampled_from(SHORT_FILES), st.text(SYMBOLS + WESTERN, max_size=12))
def test_windows_1252_reads_back_unless_it_is_utf_8_too(form, words):
    text = form.format(words)
    raw = text.encode("cp1252")
    assume(raw.isascii() or "\ufffd" in raw.decode(errors="replace"))
    assert decode(raw) == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_symbol_at_the_end_of_a_large_file_reads_back(encoding):
    text = "sweep: [1, 2, 3]\n" * 100_000 + "# 5 µs"
    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize("text", ["", "{}", "op: Relu\n"])
def test_ascii_reads_back(text):
    assert decode(text.encode()) == text


@pytest.mark.parametrize("encoding", ["utf-16-be", "utf-32-be"])
def test_the_other_byte_order_reads_back(encoding):
    assert decode("\ufeffop: Relu # µ".encode(encoding)) == "op: Relu # µ"


def test_what_no_encoding_fits_gives_none():
    assert decode(b"op: \x81\x8d") is None
