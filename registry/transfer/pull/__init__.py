"""A pull starts in pull.py. download.py fetches the files, for the cache (cache.py) or a folder (output_dir.py)."""
