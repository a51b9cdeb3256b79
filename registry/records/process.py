"""Settings for a process that is ours alone. In a library they would be rude."""

import gc
import os
import sys


def tune_process() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # nothing here uses BLAS, and its idle threads spin
    sys.setswitchinterval(0.00005)  # or a hashing thread waits 5 ms for the interpreter after every chunk
    bytes(30 << 20)  # never touched; freeing it teaches glibc to reuse chunk-sized buffers, not to map each anew
    gc.set_threshold(200_000)  # imports make a great many objects, and no garbage
