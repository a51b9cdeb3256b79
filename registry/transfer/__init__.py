"""The client's side of push, pull, copy and repair."""
