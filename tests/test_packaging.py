"""The package as users get it: built, installed somewhere else, and run from there."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support.models import mlp, save

ROOT = Path(__file__).parent.parent


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_every_package_is_listed_for_the_wheel():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    on_disk = {
        ".".join(("registry", *marker.parent.relative_to(ROOT).parts)).replace("registry.registry", "registry")
        for top in ("registry", "cli", "migrations")
        for marker in (ROOT / top).rglob("__init__.py")
    }
    assert set(declared) == on_disk


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_pushes_and_pulls(tmp_path, source):
    project, installed, pip = tmp_path / "project", tmp_path / "installed", (sys.executable, "-m", "pip")
    shutil.copytree(
        ROOT, project, symlinks=True, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    )
    if source == "wheel":
        run(*pip, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", tmp_path, project)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
        for step in (["init"], ["add", "."], [*identity, "commit", "-m", "test"]):
            run("git", *step, cwd=project)
        requirement = f"git+{project.as_uri()}"
    run(*pip, "install", "--no-deps", "--no-build-isolation", "--target", installed, requirement)
    assert [path.name for path in installed.iterdir() if path.suffix != ".dist-info" and path.name != "bin"] == [
        "registry"
    ]

    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(installed)}}
    where = run(sys.executable, "-c", "import registry.migrations as m; print(m.__file__)", **outside)
    assert Path(where.strip()).is_relative_to(installed)
    model = save(mlp(), tmp_path / "net.onnx")
    run(sys.executable, "-m", "registry", "push", model, **outside)
    pulled = run(sys.executable, "-m", "registry", "pull", "net", **outside)
    assert Path(pulled.strip()).read_bytes() == model.read_bytes()


def test_the_demo_runs(tmp_path):
    printed = run(sys.executable, ROOT / "examples" / "demo.py", tmp_path)
    assert "vision/classifier:2" in printed.split("$ registry search")[1]
    assert "Safe to ship" in printed.split("$ registry ci")[1]
    assert "Not safe to ship" in printed.split("$ registry ci")[2]
