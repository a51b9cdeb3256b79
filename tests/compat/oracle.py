"""What onnxruntime really does with a model, and what the check says that it will do."""

import json
import os
import subprocess
import sys

from registry.compat.check import GraphRequirements, check
from registry.compat.targets import builtin, installed

_LOAD = """
import json, os, sys, onnxruntime
onnxruntime.set_default_logger_severity(4)
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
out = open(os.dup(1), "w")
os.dup2(2, 1)  # it prints some warnings itself
print(json.dumps(onnxruntime.__version__), file=out, flush=True)
for path in json.load(sys.stdin):
    try:
        onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        print("null", file=out, flush=True)
    except Exception as error:
        print(json.dumps(str(error)), file=out, flush=True)
"""


def load(paths, folder=None):
    """The release, and each file's error or None. `folder` holds another release than the installed one."""
    errors = []
    while len(errors) < len(paths):
        done = subprocess.run(
            [sys.executable, "-c", _LOAD],
            input=json.dumps([str(path) for path in paths.values()][len(errors) :]),
            env=os.environ | ({"PYTHONPATH": str(folder)} if folder else {}),
            capture_output=True,
            text=True,
        )
        assert done.stdout, done.stderr
        release, *told = map(json.loads, done.stdout.splitlines())
        errors += told + ["it crashed"] * bool(done.returncode)  # some models abort the process
    assert not folder or release == folder.name
    return release, dict(zip(paths, errors, strict=True))


def target_of(release):
    """A release that is newer than the shipped data is asked what it has."""
    name = builtin.full_name(f"onnxruntime@{release}")
    return builtin.target(name) if name else installed.capture("installed")


def judged(needs, target):
    return check("", [GraphRequirements("", needs)], [target]).targets[0]
