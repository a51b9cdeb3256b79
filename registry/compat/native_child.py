"""The process that runs onnx's C++ inference. native.py starts it as a script, and it imports nothing of ours.

It loads onnx's extension module alone: the `onnx` package, with NumPy and protobuf, takes several times as long.
"""

import faulthandler
import marshal
import os
import signal
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec

_MEMORY_BYTES = 1 << 30
_ANSWER_BYTES = 16 << 20


def _limit_memory(request_bytes: int) -> None:
    """Inference allocates as much as a declared size tells it to."""
    if sys.platform == "linux":
        import resource

        hard = resource.getrlimit(resource.RLIMIT_AS)[1]
        wanted = _MEMORY_BYTES + 32 * request_bytes
        resource.setrlimit(resource.RLIMIT_AS, (wanted if hard < 0 else min(wanted, hard), hard))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def main(path: str, seconds: float) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # native code may print to stdout
    loader = ExtensionFileLoader("onnx_cpp2py_export", path)
    native = loader.create_module(ModuleSpec(loader.name, loader, origin=path))
    loader.exec_module(native)
    native.defs.has_schema("Add")  # registers the schemas while the parent is still busy
    while size := int.from_bytes(requests.read(8), "little"):
        _limit_memory(size)
        schema, method, arguments = marshal.loads(requests.read(size))
        faulthandler.dump_traceback_later(seconds, exit=True)  # its thread needs no GIL
        try:
            answer = marshal.dumps((getattr(native.defs.get_schema(*schema), method)(*arguments), "", ""))
        except MemoryError:
            break
        except Exception as error:  # onnx's errors have no common class
            answer = marshal.dumps((None, type(error).__name__, str(error)[:2000]))
        faulthandler.cancel_dump_traceback_later()
        if len(answer) > _ANSWER_BYTES:
            break
        answers.write(len(answer).to_bytes(8, "little") + answer)
        answers.flush()
    os._exit(0)  # the parent waits, and freeing the schemas takes time


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
