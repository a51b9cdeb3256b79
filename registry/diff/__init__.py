"""Two models in, what changed out."""
