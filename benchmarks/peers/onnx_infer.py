"""Loads a model and infers its shapes, as a baseline: FILE."""

import sys

import onnx

onnx.shape_inference.infer_shapes(onnx.load(sys.argv[1]))
