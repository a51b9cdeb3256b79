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
    """Returns the release, and each file's load error or None. `folder` selects a release other than the installed."""
    errors = []
    while len(errors) < len(paths):
        process = subprocess.run(
            [sys.executable, "-c", _LOAD],
            input=json.dumps([str(path) for path in paths.values()][len(errors) :]),
            env=os.environ | ({"PYTHONPATH": str(folder)} if folder else {}),
            capture_output=True,
            text=True,
        )
        assert process.stdout, process.stderr
        release, *batch_errors = map(json.loads, process.stdout.splitlines())
        errors += batch_errors
        if process.returncode:  # some models abort the process
            errors.append("it crashed")
    assert not folder or release == folder.name
    return release, dict(zip(paths, errors, strict=True))


def target_of(release):
    """Returns the built-in target, or captures the installed release if it is newer than the built-in data."""
    name = builtin.full_name(f"onnxruntime@{release}")
    return builtin.target(name) if name else installed.capture("installed")


def check_on(requirements, target):
    return check("", [GraphRequirements("", requirements)], [target]).targets[0]
