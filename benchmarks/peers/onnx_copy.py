"""Loads and saves a model, as a baseline: SOURCE DESTINATION."""

import sys

import onnx

onnx.save(onnx.load(sys.argv[1]), sys.argv[2])
