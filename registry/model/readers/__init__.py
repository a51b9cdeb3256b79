"""The readers of formats other than ONNX. Each is a module with `read(description)`, named after its format."""
