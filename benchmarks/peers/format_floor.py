"""Only the work that a push in our stored format cannot do without: FILE STORE.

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
source, destination = map(Path, sys.argv[1:])
descriptor = os.open(source, os.O_RDONLY)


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


with ThreadPoolExecutor(4) as pool:
    work = [pool.submit(sha256), *(pool.submit(store, at) for at in range(0, source.stat().st_size, CHUNK_MAX))]
    for library in ("click", "onnx", "sqlalchemy"):
        import_module(library)
    for future in work:
        future.result()
os._exit(0)
