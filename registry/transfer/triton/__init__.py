"""`pull --layout triton`, which starts in repository.py."""
