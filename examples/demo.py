"""Pushes the example models into a scratch registry and runs some commands on it: python examples/demo.py FOLDER"""

import os
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from models import write_all
from variants import write_variants

TOUR = """
push classifier.onnx --name vision/classifier --alias production --metric accuracy=0.91 --tag team=vision
push classifier-tuned.onnx --name vision/classifier --alias staging --metric accuracy=0.93 -m 'Fine-tuned'
push classifier-fixed-batch.onnx --name vision/classifier --metric accuracy=0.94 -m 'New exporter'
push encoder.onnx --name text/encoder --tag team=search
push encoder-int8.onnx --name text/encoder --tag team=search -m 'Quantised'
push keywords --name audio/keywords --bundle --alias production -m 'float32, int8 and TFLite'
describe vision/classifier --description 'Sorts images into ten classes' --owner vision-team --card card.md
list
show vision/classifier:production
search op:Conv -op:LeakyRelu
search 'opset:>=17'
diff vision/classifier:production vision/classifier:latest
yank vision/classifier:3 -m 'The new exporter fixed the batch size at 1'
run vision/classifier:production --record
run vision/classifier:staging --record
ci classifier-tuned.onnx --name vision/classifier --against production --no-record
ci classifier-broken.onnx --name vision/classifier --against production --no-record  # exits 3
pull vision/classifier:staging
"""


def main(folder: Path) -> None:
    shutil.rmtree(folder / "registry", ignore_errors=True)
    write_all(folder / "models")
    write_variants(folder / "models")
    shutil.copy(Path(__file__).with_name("card.md"), folder / "models")
    variables = {name: value for name, value in os.environ.items() if not name.startswith("ONNX_REGISTRY_")}
    variables |= {"ONNX_REGISTRY_URL": str(folder / "registry"), "ONNX_REGISTRY_CACHE": str(folder / "cache")}
    program = Path(sys.executable).with_name("registry")
    for command in TOUR.strip().splitlines():
        print(f"\n$ registry {command}", flush=True)
        done = subprocess.run([program, *shlex.split(command, comments=True)], cwd=folder / "models", env=variables)
        if done.returncode != int(command.partition("# exits ")[2] or 0):
            sys.exit(f"That exited with {done.returncode}, which the demo did not expect.")
    serve = [str(program), "serve", "--port", "0", "--registry", str(folder / "registry")]
    print(f"\n$ {shlex.join(serve)}", flush=True)
    if sys.stdout.isatty():
        # Not `run`, which on Ctrl-C kills the server before it has cleaned up.
        with subprocess.Popen(serve, env=variables) as server, suppress(KeyboardInterrupt):
            server.wait()
    else:
        print("Run that to see the same in a browser.")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
