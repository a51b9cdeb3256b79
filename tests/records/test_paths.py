from onnx import serialization

from registry.records.paths import BINARY, TEXT_FORMS


def test_text_forms_are_those_of_onnx():
    theirs = serialization.registry._extension_to_format
    assert {extension: form for extension, form in theirs.items() if form != BINARY} == TEXT_FORMS
