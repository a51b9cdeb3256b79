"""Reads the commit, branch and remote of a git work tree."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from registry.records.text import printable

_GIT_SECONDS = 10


class Checkout(NamedTuple):
    commit: str = ""
    branch: str = ""
    repository: str = ""
    dirty: bool | None = None


class GitError(Exception):
    """Git could not answer. The message has the cause and what to do about it."""


def work_tree(path: Path) -> Path | None:
    path = Path(os.path.abspath(path))
    return next((folder for folder in (path, *path.parents) if os.path.exists(folder / ".git")), None)


def read_checkout(root: Path) -> Checkout:
    # Untracked files are left out, or the export itself would make every tree dirty.
    status = _git(root, "status", "--porcelain=v2", "--branch", "--untracked-files=no")
    heads = dict(re.findall(r"^# branch\.(oid|head) (?!\((?:initial|detached)\)$)(.*)$", status, re.MULTILINE))
    urls = _git(root, "config", "--get-regexp", r"^remote\..*\.url$")
    remotes = dict(re.findall(r"^remote\.(.*)\.url (.*)$", urls, re.MULTILINE))
    return Checkout(
        heads.get("oid", ""),
        heads.get("head", ""),
        remotes.get("origin") or next(iter(remotes.values()), ""),
        any(not line.startswith("#") for line in status.splitlines()),
    )


def remote_tip(root: Path, branch: str) -> str:
    """Returns the commit of a branch on `origin`, as last fetched, or "" if there is none."""
    return _git(root, "rev-parse", "--quiet", "--verify", f"refs/remotes/origin/{branch}").strip()


def head_on_disk(root: Path) -> str:
    """Reads HEAD of a fresh checkout without git. Use the result only to compare it with a known commit."""
    try:
        head = (root / ".git/HEAD").read_text("utf-8").strip()
        if head.startswith("ref: refs/heads/"):
            return (root / ".git" / head.removeprefix("ref: ")).read_text("utf-8").strip()
    except (OSError, ValueError):
        return ""
    return head


def _git(root: Path, *arguments: str) -> str:
    import shlex
    import subprocess

    # A checkout's own settings could name a program to run as its fsmonitor.
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *arguments]
    try:
        result = subprocess.run(command, cwd=root, capture_output=True, stdin=subprocess.DEVNULL, timeout=_GIT_SECONDS)
    except OSError as error:
        raise GitError(f"git cannot be run ({error.strerror}). Install git.") from None
    except subprocess.TimeoutExpired:
        raise GitError(f"git did not answer in {_GIT_SECONDS} seconds. Try `git status` there.") from None
    if result.returncode in (0, 1):  # 1 is a look-up with no result
        return result.stdout.decode(errors="replace")
    stderr = result.stderr.decode(errors="replace").strip()
    if "safe.directory" in stderr:
        trust = f"git config --global --add safe.directory {shlex.quote(root.as_posix())}"
        raise GitError(printable(f"git refuses a checkout that another user owns. If you trust it, run `{trust}`."))
    first_line = stderr.partition("\n")[0]
    raise GitError(printable(f"git failed ({first_line}). Make `git status` work there."))
