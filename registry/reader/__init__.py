"""Opens a file, a folder or a stored version. The client and the server both use it."""
