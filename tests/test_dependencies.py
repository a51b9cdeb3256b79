import ast
import re
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent


def imported(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module


def test_every_library_that_the_source_imports_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    required = project["dependencies"] + extras["s3"] + extras["postgres"]
    declared = {re.match(r"\w+", requirement)[0] for requirement in required}
    used = {
        name.removeprefix("google.").partition(".")[0]
        for top in ("registry", "cli", "migrations")
        for path in (ROOT / top).rglob("*.py")
        for name in imported(path)
    }
    declared |= {"markdown_it", "mlflow", "yaml"}  # import names that differ from their packages'
    assert used - declared - sys.stdlib_module_names == {"registry", "onnxruntime"}  # probed only if it is there
