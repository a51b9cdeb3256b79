"""The store: chunking, compression, the journal, and objects in a folder or S3. It knows nothing of ONNX."""
