"""A reader that knows only docs/storage.md, and imports nothing of the registry."""

import hashlib
import json
import struct

import numpy as np
import zstandard
from blake3 import blake3

from tests.durability.support import NOW, deltas, flip, object_of, tuned
from tests.support.models import mlp, save


def finished(paths):
    return sorted(path for path in paths if not path.name.endswith(".partial"))


def read_object(store, data, as_base):
    magic, codec, width, size = struct.unpack_from("<4sBBI", data)
    if magic != b"ORCK" or (as_base and codec):
        return b""
    table = 10 + 32 * codec
    plain, at = np.empty(size, np.uint8), table + 5 * width
    for index in range(width):
        framed, length = struct.unpack_from("<BI", data, table + 5 * index)
        plane, at = data[at : at + length], at + length
        plain[index::width] = np.frombuffer(zstandard.decompress(plane) if framed else plane, np.uint8)
    if not codec:
        return plain.tobytes()
    z = plain.view(f"<u{width}")
    base = np.frombuffer(read_chunk(store, data[10:42].hex(), as_base=True), z.dtype)
    return (base + ((z >> 1) ^ -(z & 1))).tobytes()


def read_chunk(store, name, as_base=False):
    copies = finished(store.glob(f"chunks/{name[:2]}/{name}-*"))
    candidates = (read_object(store, path.read_bytes(), as_base) for path in copies)
    return next(plain for plain in candidates if blake3(plain).hexdigest() == name)


def read_file(store, recipe):
    filler, data = b"".join(read_chunk(store, name) for name, _, _ in recipe["filler"]), b""
    for name, _, offset in sorted(recipe["payloads"], key=lambda ref: ref[2]):
        gap = offset - len(data)
        data, filler = data + filler[:gap] + read_chunk(store, name), filler[gap:]
    data += filler
    assert (len(data), hashlib.sha256(data).hexdigest()) == (recipe["size"], recipe["sha256"])
    return data


def read_store(store):
    assert json.loads((store / "registry.json").read_text())["format"] == 1
    batches = (zstandard.decompress(path.read_bytes()) for path in finished(store.glob("journal/*/*")))
    entries = {entry["seq"]: entry for batch in batches for entry in map(json.loads, batch.splitlines())}
    versions, trash, aliases = {}, {}, {}
    for entry in (entries[seq] for seq in range(1, len(entries) + 1)):
        key = entry.get("model"), entry.get("version")
        match entry["action"]:
            case "push" if entry.get("files"):
                lines = sorted(f"{file['path']}\0{file['role']}\0{file['sha256']}\n" for file in entry["files"])
                assert hashlib.sha256("".join(lines).encode()).hexdigest() == entry["digest"]
                versions[key] = entry["files"]
            case "alias" | "rollback":
                aliases[entry["model"], entry["alias"]] = entry.get("version")
            case "delete":
                trash[key] = versions.pop(key)
            case "restore":
                versions[key] = trash.pop(key)
    files = {key: {recipe["path"]: read_file(store, recipe) for recipe in recipes} for key, recipes in versions.items()}
    return files, {alias: number for alias, number in aliases.items() if number}


def test_store_can_be_read_from_its_description_alone(registry, root, tmp_path):
    base, folder = mlp(), tmp_path / "bundle"
    save(tuned(base, 2), folder / "onnx/model.onnx", external="weights.bin")
    (folder / "notes.txt").write_bytes(b"longer than a chunk " * 220_000)
    (folder / "empty.txt").touch()
    registry.push(base, name="net", alias="production")
    registry.push(tuned(base), name="net", alias=["production", "staging"])
    registry.push(folder, name="bundle", bundle=True, parent="net:1")
    flip(object_of(root, base, "w0"), at=100)
    registry.delete("net:1")
    registry.gc(older_than=NOW)
    registry.verify(full=True)
    registry.push(base, name="net")  # a repair, which leaves the damaged copy beside the good one
    registry.remove_alias("net", "staging")
    registry.delete("net:3")
    registry.restore("net:3")
    assert len(deltas(root)) == 4
    bundled = {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.*")}
    assert read_store(root / "store") == (
        {
            ("net", 2): {"model.onnx": tuned(base).SerializeToString()},
            ("net", 3): {"model.onnx": base.SerializeToString()},
            ("bundle", 1): bundled,
        },
        {("net", "production"): 2},
    )
