"""A zip of over 4 GiB from `registry serve`, against the plain download of its largest file. Needs curl and Linux."""

import hashlib
import os
import zipfile
from pathlib import Path

from benchmarks.harness import Cost, at_most, fresh, heading, race, registry, row, run, versus
from benchmarks.inputs import model
from benchmarks.server import peaks, serving_ours


def archive() -> None:
    source, folder = model("over_4_gib"), fresh("served")
    # Pushed without the server, so that its peak memory is that of the downloads.
    registry(folder / "registry", "push", source, "--bundle", "--name", "m")
    with serving_ours(folder, {}) as ours:

        def download(path: str, to: object = os.devnull) -> Cost:
            token = f"Authorization: Bearer {ours.token}"
            return Cost(
                run("curl", "-fsS", "--noproxy", "*", "-H", token, "-o", to, f"{ours.url}/api/v1/{path}").seconds
            )

        download("archives/m", saved := folder / "m.zip")
        heading(f"A zip of {saved.stat().st_size / 1e9:.2f} GB")
        row("files that unzip to the bytes that were pushed", _check(saved, source))
        saved.unlink()
        costs = race({"zip": lambda: download("archives/m"), "file": lambda: download("files/m/-/model.onnx.data")})
        versus("the zip; its data file alone", costs["zip"], costs["file"])
        for role, megabytes in peaks(ours.pid):
            at_most(f"peak memory of the server's {role}", megabytes, 250, " MB")
    fresh("served")


def _check(saved: Path, source: Path) -> int:
    """Returns the number of files. zipfile checks each one's CRC as it reads."""
    with zipfile.ZipFile(saved) as zipped:
        if sorted(zipped.namelist()) != sorted(os.listdir(source)):
            raise SystemExit(f"The zip has {zipped.namelist()}.")
        for name in zipped.namelist():
            with zipped.open(name) as member, open(source / name, "rb") as original:
                if hashlib.file_digest(member, "sha256").digest() != hashlib.file_digest(original, "sha256").digest():
                    raise SystemExit(f"{name} differs in the zip.")
        return len(zipped.namelist())
