"""A loopback relay that acts as a network link, and counts bytes: UPSTREAM_PORT MEGABITS ROUND_TRIP_MILLISECONDS.

Each direction has the whole rate, which all connections share; 0 is no limit. A new connection costs one round trip.
Nothing is lost, and there is no slow start. It prints its port, and then its byte count for each line that it reads.
"""

import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue

_WINDOW = 6 << 20  # the bytes that a connection may have in flight, as on Linux
_PIECE = 256 << 10
_BACKLOG = 0.02  # seconds of data that may wait for the link, so that a late wake-up does not leave it idle


def _sleep_until(moment: float) -> None:
    if (seconds := moment - time.monotonic()) > 0:
        time.sleep(seconds)


class _Direction:
    def __init__(self, megabits: float, delay: float) -> None:
        self.bytes = 0
        self._seconds_per_byte, self._delay = 8e-6 / megabits if megabits else 0, delay
        self._free_at, self._lock = 0.0, threading.Lock()

    def carry(self, source: socket.socket, sink: socket.socket) -> None:
        """Reads ahead of the delivery, so that the delay does not lower the rate."""
        pieces: SimpleQueue[tuple[float, bytes]] = SimpleQueue()
        delivered: SimpleQueue[int] = SimpleQueue()
        (writer := threading.Thread(target=self._deliver, args=(pieces, delivered, sink), daemon=True)).start()
        in_flight = 0
        with suppress(OSError):
            while data := source.recv(_PIECE):
                with self._lock:
                    self.bytes += len(data)
                    sent_at = self._free_at = max(self._free_at, time.monotonic()) + len(data) * self._seconds_per_byte
                pieces.put((sent_at + self._delay, data))
                in_flight += len(data)
                while in_flight > _WINDOW:
                    in_flight -= delivered.get()
                _sleep_until(sent_at - _BACKLOG)
        pieces.put((time.monotonic() + self._delay, b""))
        writer.join()

    @staticmethod
    def _deliver(pieces: SimpleQueue[tuple[float, bytes]], delivered: SimpleQueue[int], sink: socket.socket) -> None:
        while True:
            due, data = pieces.get()
            _sleep_until(due)
            with suppress(OSError):
                sink.sendall(data) if data else sink.shutdown(socket.SHUT_WR)
            if not data:
                return
            delivered.put(len(data))


def _main(upstream: int, megabits: int, milliseconds: int) -> None:
    up, down = (_Direction(megabits, milliseconds / 2000) for _ in range(2))

    def connect(client: socket.socket) -> None:
        time.sleep(milliseconds / 1000)
        with client, socket.create_connection(("127.0.0.1", upstream)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            (requests := threading.Thread(target=up.carry, args=(client, server), daemon=True)).start()
            down.carry(server, client)
            requests.join()

    def accept() -> None:
        while True:
            threading.Thread(target=connect, args=(listener.accept()[0],), daemon=True).start()

    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=accept, daemon=True).start()
    print(listener.getsockname()[1], flush=True)
    for _ in sys.stdin:
        print(up.bytes + down.bytes, flush=True)


class Relay:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process, self.pid = process, process.pid
        self.port = int(process.stdout.readline())
        self.url = f"http://127.0.0.1:{self.port}"

    def bytes(self) -> int:
        """All that it has carried, both ways."""
        print(file=self._process.stdin, flush=True)
        return int(self._process.stdout.readline())


@contextmanager
def relayed(url: str, *, megabits: int = 0, milliseconds: int = 0) -> Iterator[Relay]:
    """A link to that loopback address. The relay ends when its input is closed."""
    command = [sys.executable, "-m", "benchmarks.relay", url.rpartition(":")[2], str(megabits), str(milliseconds)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield Relay(process)


if __name__ == "__main__":
    _main(*map(int, sys.argv[1:]))
