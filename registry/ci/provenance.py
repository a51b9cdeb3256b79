"""Where a model came from: the git work tree that it lies in, and the CI job that is pushing it."""

import os
import re
from pathlib import Path

from registry.ci.environment import current_job
from registry.records.pushes import Provenance

_GIT_SECONDS = 10


def work_tree(path: Path) -> Path | None:
    path = Path(os.path.abspath(path))
    return next((folder for folder in (path, *path.parents) if os.path.exists(folder / ".git")), None)


class Origins:
    """Asks git once for each work tree."""

    def __init__(self) -> None:
        self._job = current_job()
        self._trees: dict[Path | None, Provenance] = {None: {}}

    def of(self, path: Path | None) -> Provenance:
        # In CI the job's checkout is the source, also of an export that was written outside it.
        root = (path and work_tree(path)) or (work_tree(Path()) if self._job else None)
        if root not in self._trees:
            self._trees[root] = _from_git(root)
        found = dict(self._trees[root])
        if job := self._job:
            told = {"commit": job.commit, "branch": job.branch, "repository": job.repository}
            if job.commit and found.get("commit", job.commit) != job.commit:  # it checked out something else
                told |= {key: str(found[key]) for key in told if key in found}
            told |= {"ci": job.system, "run": job.run, "actor": job.actor}
            found |= {key: value for key, value in told.items() if value}
        found |= {key: without_credentials(str(found[key])) for key in ("repository", "run") if key in found}
        return {key: value for key, value in found.items() if value != ""}


def without_credentials(address: str) -> str:
    """The user part goes whole, since a token may be the user's name; and so does a query."""
    if re.search("[?#].*@", address):  # a password or a query: either side of the @ could be the secret
        return ""
    return re.sub(r"^([\w+.-]+://)?(?:.*@)?([^?#]*).*", r"\1\2", address, flags=re.DOTALL)


def _git(root: Path, *arguments: str) -> str:
    import subprocess

    try:
        # A checkout's own settings could name a program to run as its monitor.
        command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *arguments]
        done = subprocess.run(command, cwd=root, capture_output=True, stdin=subprocess.DEVNULL, timeout=_GIT_SECONDS)
    except (OSError, subprocess.TimeoutExpired):  # a push does not fail for want of git
        return ""
    return done.stdout.decode(errors="replace") if done.returncode == 0 else ""


def _from_git(root: Path | None) -> Provenance:
    # Untracked files are left out, or the export itself would make every tree dirty.
    status = _git(root, "status", "--porcelain=v2", "--branch", "--untracked-files=no") if root else ""
    if not root or not status:
        return {}
    heads = dict(re.findall(r"^# branch\.(oid|head) (?!\((?:initial|detached)\)$)(.*)$", status, re.MULTILINE))
    remotes = dict(
        re.findall(
            r"^remote\.(.*)\.url (.*)$", _git(root, "config", "--get-regexp", r"^remote\..*\.url$"), re.MULTILINE
        )
    )
    found = {
        "commit": heads.get("oid"),
        "branch": heads.get("head"),
        "repository": remotes.get("origin") or next(iter(remotes.values()), None),
    }
    dirty = any(not line.startswith("#") for line in status.splitlines())
    return {**{key: value for key, value in found.items() if value}, "dirty": dirty}
