"""Writes registry/compat/targets/onnxruntime.json by probing each CPU release of onnxruntime.

    python scripts/probe_onnxruntime.py FOLDER
    python scripts/probe_onnxruntime.py FOLDER --install 1.16.3 1.24.4

Run it in the project's environment, on Python 3.11, which every release supports. Each release is installed under
FOLDER, and kept there for the next run. With --install, those releases are installed and nothing is probed.
"""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

import msgspec

from registry.compat.targets.builtin import Release, Row
from registry.records.targets import Target

OUTPUT = Path(__file__).parent.parent / "registry" / "compat" / "targets" / "onnxruntime.json"
OLDEST = (1, 16)
_PIP = (sys.executable, "-m", "pip")
_PROBE = (
    "import sys, msgspec; from registry.compat.targets import installed;"
    "sys.stdout.buffer.write(msgspec.json.encode([installed.capture(''), installed.contrib_signatures()]))"
)
Signatures = dict[str, tuple[list[str], list[str]]]


def releases() -> list[tuple[int, ...]]:
    """Returns the last patch of each minor release."""
    pip = subprocess.run([*_PIP, "index", "versions", "onnxruntime"], capture_output=True, text=True, check=True)
    versions = sorted(tuple(map(int, parts)) for parts in re.findall(r"(\d+)\.(\d+)\.(\d+)", pip.stdout))
    return list({version[:2]: version for version in versions if version >= OLDEST}.values())


def install(version: tuple[int, ...], folder: Path) -> dict[str, str]:
    """Installs a release if it is missing, and returns the environment in which Python imports it."""
    text = ".".join(map(str, version))
    if not (folder / text).exists():
        packages = [f"onnxruntime=={text}"]
        if version < (1, 19):
            packages.append("numpy<2")
        subprocess.run([*_PIP, "install", "--quiet", "--no-deps", "--target", folder / text, *packages], check=True)
    return os.environ | {"PYTHONPATH": str(folder / text)}


def main(folder: Path) -> None:
    described, type_sets, signatures, ops = {}, dict[str, int](), Signatures(), dict[str, list[Row]]()
    for position, version in enumerate(releases()):
        probed = subprocess.run(
            [sys.executable, "-c", _PROBE], env=install(version, folder), stdout=subprocess.PIPE, check=True
        )
        target, release_signatures = msgspec.json.decode(probed.stdout, type=tuple[Target, Signatures])
        print(target.about, target.ir, target.opsets)
        described[f"{version[0]}.{version[1]}"] = Release(target.about, target.ir or 0, target.opsets, target.types)
        signatures |= release_signatures
        for op, definitions in target.ops.items():
            rows = ops.setdefault(op, [])
            for definition in definitions:
                kernels = tuple(
                    tuple(
                        (positions, type_sets.setdefault(types, len(type_sets)))
                        for positions, types in kernel.constraints
                    )
                    for kernel in definition.kernels
                )
                row = Row(
                    position,
                    position,
                    definition.since,
                    kernels,
                    definition.deprecated,
                    definition.refuses,
                    definition.attributes,
                    definition.most_inputs,
                )
                earlier = [
                    old for old in rows if msgspec.structs.replace(old, first=position, last=old.last + 1) == row
                ]
                if earlier:
                    rows[rows.index(earlier[0])] = msgspec.structs.replace(earlier[0], last=position)
                else:
                    rows.append(row)

    def block(name: str, entries: dict[str, object] | list[str]) -> str:
        """Formats an entry on each line, so that a new release gives a readable diff."""
        lines = [
            msgspec.json.encode({key: entries[key]} if isinstance(entries, dict) else [key]).decode() for key in entries
        ]
        return f'"{name}":{lines[0][0]}\n' + ",\n".join(line[1:-1] for line in lines) + f"\n{lines[0][-1]}"

    parts = {
        "releases": described,
        "type_sets": list(type_sets),
        "signatures": dict(sorted(signatures.items())),
        "ops": dict(sorted(ops.items())),
    }
    OUTPUT.write_text("{" + ",\n".join(block(*part) for part in parts.items()) + "}\n", newline="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--install", nargs="+", default=[], metavar="VERSION")
    arguments = parser.parse_args()
    for release in arguments.install:
        install(tuple(map(int, release.split("."))), arguments.folder.absolute())
    if not arguments.install:
        main(arguments.folder.absolute())
