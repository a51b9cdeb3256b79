"""A push starts in push.py. upload.py chunks the files and commits, and chunk_uploader.py sends the chunks."""
