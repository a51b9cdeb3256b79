"""Where targets come from: built in, the installed onnxruntime, or a vendor's list of ops."""
