"""Prints the largest difference between two models' first outputs on the inputs of an .npz file."""

import sys

import numpy as np
import onnxruntime

feed = dict(np.load(sys.argv[3]))
old, new = (onnxruntime.InferenceSession(path).run(None, feed)[0] for path in sys.argv[1:3])
print(np.abs(old - new).max())
