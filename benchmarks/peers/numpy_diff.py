"""The script that people write to compare two models: OLD NEW."""

import sys

import numpy as np
import onnx
from onnx import numpy_helper

old, new = ({tensor.name: tensor for tensor in onnx.load(path).graph.initializer} for path in sys.argv[1:])
for name in old.keys() & new.keys():
    before, after = numpy_helper.to_array(old[name]), numpy_helper.to_array(new[name])
    if before.shape == after.shape and not np.array_equal(before, after):
        moved, lengths = after - before, (np.linalg.norm(before), np.linalg.norm(after))
        print(name, np.abs(moved).max(), np.linalg.norm(moved) / lengths[0], np.vdot(before, after) / np.prod(lengths))
