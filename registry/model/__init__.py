"""ONNX bytes in, facts out. No SQL, no storage, no HTTP."""
