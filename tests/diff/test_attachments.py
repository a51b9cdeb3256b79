from random import Random

import pytest

from registry.diff import attachments, json_keys, text_lines
from registry.diff.text_lines import compare_lines
from registry.report.files import files_section
from tests.support.models import conv


@pytest.fixture
def changed(registry, tmp_path):
    """Returns the diff of an attachment, and its section's headline and lines."""

    def changed(name, old, new, detail=False):
        for content in (old, new):
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
            registry.push(conv(), name="net", attach=[tmp_path / name])
        diff = registry.diff("net:1", "net:2", fail_on="files")
        assert diff.failed_on == ["files"]
        section = files_section(diff.files, detail)
        return [section.headline, *(f"{item.sign} {item.text}" for item in section.items)]

    return changed


def test_json_value_that_changed_its_type_says_so(changed):
    old, new = (
        '{"a": 2, "b": null, "c": [1], "d": 1, "e": NaN}',
        '{"a": "2", "b": "null", "c": "[1]", "d": 1.0, "e": NaN}',
    )
    assert changed("c.json", old, new)[1:] == [
        '~ c.json: a: 2 → "2" (number → string)',
        '~ c.json: b: null → "null" (null → string)',
        '~ c.json: c: [1] → "[1]" (array → string)',
        "~ c.json: d: 1 → 1.0",
    ]


@pytest.mark.parametrize(
    ("name", "old", "new", "note"),
    [
        ("c.json", '{"a":1e-2,"b":"é"}', '{\n "b": "\\u00e9",\n "a": 0.01\n}', ""),
        ("v.txt", "a\nb\n", "a\r\nb\r\n", "; line endings LF → CRLF"),
        ("v.txt", "a\nb\n", "\ufeffa\nb\n", "; byte order mark added"),
        ("v.txt", "a\nb\n", "a\nb", "; final newline removed"),
    ],
)
def test_formatting_is_not_a_change_of_content(changed, name, old, new, note):
    headline, line = changed(name, old, new)
    assert headline == "1 only formatted differently." and line.endswith(f"): only formatted differently{note}")


def test_repeated_json_key_is_never_only_formatting(changed):
    assert changed("c.json", '{"a": 1, "a": 2}', '{"a": 2}')[0] == "1 changed."


def test_text_shows_its_changed_lines(changed):
    assert changed("v.txt", "a\nb\nc\nd\ne\n", "new\na\nb \nc\ne\n")[1:] == [
        "~ v.txt (10 B → 13 B): 2 lines added, 2 removed",
        '+ v.txt:1: "new"',
        '~ v.txt:3: "b" → "b " (was line 2)',
        '- v.txt:4: "d"',
    ]


def test_binary_file_says_that_it_was_not_compared(changed):
    assert changed("m.bin", b"\xff1", b"\xff2")[1] == "~ m.bin (2 B): contents not compared: not UTF-8 text"


def test_detail_lists_every_key_with_its_whole_value(changed):
    old, new = (str([f"{'x' * 600}{end}"] * 250).replace("'", '"') for end in "ab")
    lines = changed("c.json", old, new, detail=True)[1:]
    assert len(lines) == 250 and lines[-1] == f"~ c.json: [249]: {'x' * 600}a → {'x' * 600}b"


@pytest.mark.parametrize(
    ("name", "old", "new"), [("c.json", "[1,2,3,4,5]", "[0,0,0,0,0]"), ("v.txt", "a\n" * 5, "b\n" * 5)]
)
def test_changes_past_the_limit_are_counted(changed, monkeypatch, name, old, new):
    for module in (json_keys, text_lines):
        monkeypatch.setattr(module, "LISTED_FILE_CHANGES", 2)
    assert "keeps 2 of its 5 changes" in changed(name, old, new)[-1]


def test_file_with_too_many_lines_says_so(changed, monkeypatch):
    monkeypatch.setattr(attachments, "COMPARED_LINES", 2)
    assert changed("v.txt", "a\n" * 3, "b\n")[1].endswith("contents not compared: over 2 lines")


def test_line_changes_turn_the_old_text_into_the_new():
    random = Random(0)
    for _ in range(1000):
        kinds = random.choice((2, 8, 40))
        old, new = ([str(random.randrange(kinds)) for _ in range(random.randrange(15))] for _ in range(2))
        changes = compare_lines(old, new)
        removed = {change.old_line for change in changes.lines}
        patched = [line for number, line in enumerate(old, 1) if number not in removed]
        for change in changes.lines:
            if change.new_line:
                patched.insert(change.new_line - 1, change.new)
        assert patched == new and changes.added - changes.removed == len(new) - len(old)
