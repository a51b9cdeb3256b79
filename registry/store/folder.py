"""Objects as files in a folder."""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from registry.records.permissions import make_folders, share_with_group
from registry.records.recipes import Bytes
from registry.store.layout import PARTIAL
from registry.store.objects import Listed


class Folder:
    is_remote = False
    parallel = 1

    def __init__(self, root: str) -> None:
        self.address = os.path.abspath(os.path.expanduser(root))
        self._durable: set[str] = set()

    def put(self, objects: Iterable[tuple[str, Sequence[Bytes]]]) -> dict[str, str]:
        folders = set()
        for key, parts in objects:
            path = self._path(key)
            folders.add(folder := os.path.dirname(path))
            make_folders(folder)
            _write(path, parts)
        # A folder that another process has only just made may not be durable yet, so each is synced once here too.
        unsynced = {
            ancestor for folder in folders - self._durable for ancestor in self._folders_up_to_root(folder)
        } - self._durable
        for folder in folders | {os.path.dirname(folder) for folder in unsynced}:
            _sync_folder(folder)
        self._durable |= unsynced
        return {}

    def get(self, key: str) -> bytes | None:
        try:
            with open(self._path(key), "rb", buffering=0) as file:
                return file.readall()
        except FileNotFoundError:
            return None

    def tag(self, key: str) -> str | None:
        return None

    def presign(self, key: str) -> str | None:
        return None

    def list(self, prefix: str, after: str = "") -> Iterator[Listed]:
        try:
            with os.scandir(self._path(prefix)) as entries:
                by_key = {prefix + entry.name + ("/" if entry.is_dir() else ""): entry for entry in entries}
        except FileNotFoundError:
            return
        for key in sorted(by_key):
            if not key.endswith("/"):
                if key > after:
                    with suppress(FileNotFoundError):  # renamed or deleted meanwhile
                        yield Listed(key, by_key[key].stat().st_size)
            elif key > after or after.startswith(key):
                yield from self.list(key, after)

    def delete(self, keys: Sequence[str]) -> None:
        for key in keys:
            with suppress(FileNotFoundError):
                os.unlink(self._path(key))

    def check_writable(self, key: str) -> None:
        make_folders(folder := os.path.dirname(self._path(key)))
        try:
            with tempfile.TemporaryFile(dir=folder) as file:
                file.write(bytes(4096))
        except OSError as error:
            raise OSError(error.errno, error.strerror, folder) from None

    def keeps_deleted(self) -> bool:
        return False

    def _path(self, key: str) -> str:
        return os.path.join(self.address, *key.split("/"))

    def _folders_up_to_root(self, folder: str) -> Iterator[str]:
        while folder != self.address:
            yield folder
            folder = os.path.dirname(folder)
        yield folder


def _write(path: str, parts: Sequence[Bytes]) -> None:
    partial = f"{path}.{os.urandom(4).hex()}{PARTIAL}"
    try:
        with open(partial, "xb") as file:
            file.writelines(parts)
            file.flush()
            _sync(file.fileno())
        share_with_group(partial)
        os.replace(partial, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(partial)
        raise


def _sync_folder(folder: str) -> None:
    if sys.platform != "win32":  # Windows cannot open a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _sync(descriptor)
        finally:
            os.close(descriptor)


def _sync(descriptor: int) -> None:
    if sys.platform == "darwin":  # its fsync leaves the data in the drive's cache
        import fcntl

        with suppress(OSError):  # network file systems lack it
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)
