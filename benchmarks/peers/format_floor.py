"""The least that a push or a pull takes in our stored format: push FILE STORE, or pull STORE FILE.

It uses every core from its first moment, and imports the required libraries meanwhile. It parses nothing, computes no
statistics and has no database. The file is taken for float32.
"""

import hashlib
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

from registry.records.limits import CHUNK_MAX
from registry.records.process import tune_process

tune_process()
action, source, destination = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])


def sha256() -> None:
    with source.open("rb") as file:
        hashlib.file_digest(file, "sha256")


def store(offset: int) -> None:
    from registry.store import codec

    data = os.pread(descriptor, CHUNK_MAX, offset)
    with open(destination / f"{offset}-{codec.chunk_hash(data)}", "wb") as file:
        file.writelines(codec.encode(data, 4))
        file.flush()
        os.fsync(file.fileno())


def restore(stored: Path) -> None:
    from registry.store import codec

    offset, chunk_hash = stored.name.split("-")
    os.pwrite(descriptor, codec.decode(stored.read_bytes(), chunk_hash), int(offset))


with ThreadPoolExecutor(4) as pool:
    if action == "push":
        descriptor = os.open(source, os.O_RDONLY)
        work = [pool.submit(sha256), *(pool.submit(store, at) for at in range(0, source.stat().st_size, CHUNK_MAX))]
        for library in ("click", "onnx", "sqlalchemy"):
            import_module(library)
    else:
        for library in ("click", "sqlalchemy"):  # first, since the database says what to read
            import_module(library)
        descriptor = os.open(destination, os.O_WRONLY | os.O_CREAT)
        work = [pool.submit(restore, stored) for stored in source.iterdir()]
    for future in work:
        future.result()
os._exit(0)
