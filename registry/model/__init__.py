"""Parses ONNX files and extracts their graph metadata. No SQL, no storage, no HTTP."""
