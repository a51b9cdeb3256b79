"""Bytes in, the same bytes out: chunks, their codec, and where they are kept. Knows nothing of ONNX."""
