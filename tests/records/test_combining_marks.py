import unicodedata
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from registry import RegistryError
from registry.records.refs import alias_name, check_labels, model_name, parse_ref, slug
from registry.records.text import fold, to_nfc

READERS = {
    "name": model_name,
    "alias": alias_name,
    "reference": lambda text: parse_ref(f"net:{text}"),
    "key": lambda text: check_labels({text: "value"}, {}),
    "tag": lambda text: check_labels({"key": text}, {}),
    "file name": slug,
    "any text": fold,
}
MARKS = [char for char in map(chr, range(0x20000)) if unicodedata.combining(unicodedata.normalize("NFD", char)[0])]


@pytest.mark.parametrize("reader", READERS)
def test_long_run_of_marks_is_never_sorted_whole(reader, monkeypatch):
    """Sorting is quadratic: a megabyte of marks would hold the interpreter for minutes."""
    normalize, lengths = unicodedata.normalize, []
    monkeypatch.setattr(unicodedata, "normalize", lambda form, text: lengths.append(len(text)) or normalize(form, text))
    marks = [mark for mark in MARKS if mark != "\u0345"]  # which folds to a letter
    with suppress(RegistryError):
        READERS[reader]("a" + "".join(marks) * 3)
    assert 0 < max(lengths) <= 256


@given(st.text(st.sampled_from([*"aeé 한\u1112\u1161", *MARKS[:40]]), max_size=255))
def test_text_with_shorter_runs_is_plain_nfc(text):
    assert to_nfc(text) == unicodedata.normalize("NFC", text)


def test_long_text_is_composed_throughout():
    assert fold("E\u0301" * 5000) == "é" * 5000
