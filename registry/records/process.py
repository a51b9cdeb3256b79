"""Process-wide tuning for the CLI and the server. The library never applies it to a host program."""

import atexit
import ctypes
import gc
import os
import sys
from contextlib import suppress

_M_ARENA_MAX = -8


def tune_process() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # our dot products are too small for threads, and idle ones spin
    # A hashing thread waits this long for the GIL after each chunk. A much lower value makes S3's many threads thrash.
    sys.setswitchinterval(0.0003)
    bytes(30 << 20)  # never written; freeing it makes glibc reuse chunk-sized buffers instead of mapping each anew
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_ARENA_MAX, 1)  # otherwise each thread keeps its own such buffers, up to 100 MB in all
    gc.set_threshold(200_000)  # imports create many objects and no garbage


class QuickExit:
    """Ends the process without freeing each of its objects, which takes a tenth of a short command's time.

    Create it first: threads are joined, and later `atexit` functions run, before it acts.
    """

    def __init__(self) -> None:
        self.status: object = None
        """Unless this is set to a number, the process ends in the usual way."""
        atexit.register(self._exit)

    def _exit(self) -> None:
        if isinstance(self.status, int):
            with suppress(OSError, ValueError):  # the usual way reports output that cannot be written
                for stream in filter(None, (sys.stdout, sys.stderr)):
                    stream.flush()
                os._exit(self.status)
