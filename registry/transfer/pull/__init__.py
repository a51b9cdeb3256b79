"""A pull starts in pull.py. download.py writes the files, into cache.py's folder or output_dir.py's."""
