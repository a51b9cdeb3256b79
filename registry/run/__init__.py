"""`run` and `diff --run`, which start in subjects.py. Models run in a child process, and never on a server."""
