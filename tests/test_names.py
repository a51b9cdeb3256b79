"""Keeps the source's names plain."""

import ast
from pathlib import Path

ROOT = Path(__file__).parent.parent
SOURCES = [path for top in ("registry", "cli") for path in (ROOT / top).rglob("*.py")]


def test_modules_are_named_after_a_command_or_a_thing():
    assert len(SOURCES) > 200
    assert [path.name for path in SOURCES if path.stem.endswith("ing")] == []


def test_variables_say_what_they_hold():
    vague = [
        f"{path.relative_to(ROOT)}:{node.lineno}"
        for path in SOURCES
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Name | ast.arg) and getattr(node, "id", getattr(node, "arg", "")) in ("one", "found")
    ]
    assert vague == []
