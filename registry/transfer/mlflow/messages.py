"""The messages between the import and its child process. They are MessagePack, since JSON has no NaN."""

from typing import IO, Any

import msgspec

CONCURRENT_REQUESTS = 6
"""Each request has a number, which its answer repeats."""


def send(stream: IO[bytes], message: object) -> None:
    data = msgspec.msgpack.encode(message)
    stream.write(len(data).to_bytes(8) + data)
    stream.flush()


def receive(stream: IO[bytes]) -> Any:
    """Returns None once the other side has ended."""
    size = int.from_bytes(stream.read(8))
    data = stream.read(size)
    return msgspec.msgpack.decode(data) if size and len(data) == size else None
