"""The least that any tool must do with a file: sha256 FILE, or copy FILE DESTINATION, which syncs the copy."""

import hashlib
import os
import shutil
import sys

if sys.argv[1] == "sha256":
    with open(sys.argv[2], "rb") as file:
        print(hashlib.file_digest(file, "sha256").hexdigest())
else:
    with open(shutil.copyfile(*sys.argv[2:]), "rb") as file:
        os.fsync(file.fileno())
