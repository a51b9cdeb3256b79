"""Settings for a process that is ours alone. In a library they would be rude."""

import ctypes
import gc
import os
import sys

_M_ARENA_MAX = -8


def tune_process() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # our products are too small to share out, and idle threads spin
    # A hashing thread waits this long for the interpreter after each chunk. Much less, and S3's many threads thrash.
    sys.setswitchinterval(0.0003)
    bytes(30 << 20)  # never touched; freeing it teaches glibc to reuse chunk-sized buffers, not to map each anew
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_ARENA_MAX, 1)  # or each thread keeps such buffers of its own, up to 100 MB in all
    gc.set_threshold(200_000)  # imports make a great many objects, and no garbage
