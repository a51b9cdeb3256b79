"""Lets the Unix users of one group share a registry's folder."""

import os
import stat

_SHARED = stat.S_ISGID | stat.S_IWGRP


def share_with_group(path: str) -> None:
    """Give the group the owner's rights to a new file or folder, if its parent is setgid and group-writable."""
    if os.stat(os.path.dirname(os.path.abspath(path))).st_mode & _SHARED == _SHARED:
        mode = stat.S_IMODE(os.stat(path).st_mode)
        os.chmod(path, mode | (mode & stat.S_IRWXU) >> 3)


def make_folders(path: str) -> None:
    """Like `os.makedirs`, but each new folder is shared with the group if its parent is."""
    if not os.path.isdir(path):
        if (parent := os.path.dirname(path)) != path:
            make_folders(parent)
        try:
            os.mkdir(path)
        except FileExistsError:  # fine if another writer just created the folder, but not if it is a file
            if not os.path.isdir(path):
                raise
        else:
            share_with_group(path)
