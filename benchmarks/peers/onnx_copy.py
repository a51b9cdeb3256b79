"""The least that a script can do with a model, for scale: SOURCE DESTINATION."""

import sys

import onnx

onnx.save(onnx.load(sys.argv[1]), sys.argv[2])
