"""The messages between the import and its child process. They are MessagePack, since JSON has no NaN."""

from typing import IO, Any

import msgspec


def send(stream: IO[bytes], message: object) -> None:
    data = msgspec.msgpack.encode(message)
    stream.write(len(data).to_bytes(8) + data)
    stream.flush()


def receive(stream: IO[bytes]) -> Any:
    """Returns None once the other side has ended."""
    size = int.from_bytes(stream.read(8))
    return msgspec.msgpack.decode(stream.read(size)) if size else None
