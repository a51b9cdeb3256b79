"""Where a model came from: the git work tree that it is in, and the CI job that is pushing it."""

import re
from pathlib import Path
from typing import NamedTuple

from registry.ci.checkout import Checkout, GitError, head_on_disk, read_checkout, remote_tip, work_tree
from registry.ci.job import Job, current_job
from registry.records.push import Provenance
from registry.records.refs import slug


class Source(NamedTuple):
    """The commit that a model came from. A field that is not known for certain is empty."""

    commit: str = ""
    branch: str = ""
    repository: str = ""
    dirty: bool | None = None
    remote: str = ""
    """The repository according to git alone."""
    git_error: str = ""
    """Why the commit is unknown, although there is a checkout."""


class ProvenanceReader:
    """Looks up the provenance of models, and asks git only once for each work tree."""

    def __init__(self) -> None:
        self.job = current_job()
        self._sources: dict[Path | None, Source] = {}
        self._warned: set[str] = set()

    def source(self, path: Path | None) -> Source:
        # In CI the job's checkout is the source, also of an export that was written outside it.
        root = (path and work_tree(path)) or (work_tree(Path()) if self.job else None)
        if root not in self._sources:
            self._sources[root] = _source(root, self.job)
        return self._sources[root]

    def provenance(self, source: Source) -> Provenance:
        fields = {
            "commit": source.commit,
            "branch": source.branch,
            "repository": without_credentials(source.repository),
            "dirty": source.dirty,
        }
        if self.job:
            fields |= {"ci": self.job.system, "run": without_credentials(self.job.run), "actor": self.job.actor}
        return {key: value for key, value in fields.items() if value is not None and value != ""}

    def of(self, path: Path | None) -> Provenance:
        """Returns the provenance for a plain push. If git fails, it only logs a warning."""
        source = self.source(path)
        if source.git_error and source.git_error not in self._warned:
            import logging

            self._warned.add(source.git_error)
            logging.getLogger(__name__).warning("No commit or branch is recorded: %s", source.git_error)
        return self.provenance(source)


def without_credentials(address: str) -> str:
    """Removes a URL's query and its whole user part, since a token may be given as the user name."""
    if re.search("[?#].*@", address):  # a password or a query: either side of the @ could be the secret
        return ""
    return re.sub(r"^([\w+.-]+://)?(?:.*@)?([^?#]*).*", r"\1\2", address, flags=re.DOTALL)


def repository_name(address: str) -> str:
    return slug(without_credentials(address).replace(":", "/").rstrip("/").rpartition("/")[2].removesuffix(".git"))


def _source(root: Path | None, job: Job | None) -> Source:
    if not root:
        return Source(job.commit, job.branch, job.repository) if job else Source()
    try:
        checkout = read_checkout(root)
        if not job:
            return Source(*checkout, remote=checkout.repository)
        return _source_from_job(checkout, job) or _source_from_git(root, checkout, job)
    except GitError as error:
        # Many images have no git, or run as another user than the one that checked out.
        if job and (head := head_on_disk(root)) and (source := _source_from_job(Checkout(head), job)):
            return source
        return Source(repository=job.repository if job else "", git_error=str(error))


def _source_from_job(checkout: Checkout, job: Job) -> Source | None:
    """Returns the source that the job reports, or None if the job does not describe this checkout."""
    if checkout.commit in job.other_checkouts:
        commit, branch = job.other_checkouts[checkout.commit]
    elif checkout.commit in (job.commit, ""):
        commit, branch = job.commit, job.branch or ("" if job.is_tag else checkout.branch)
    else:
        return None
    dirty = checkout.dirty if commit == checkout.commit else None
    return Source(commit, branch, job.repository or checkout.repository, dirty, checkout.repository)


def _source_from_git(root: Path, checkout: Checkout, job: Job) -> Source:
    """For a job that checked out another commit, or names none. The job's branch is used only if git confirms it."""
    branch = checkout.branch
    if not branch and job.branch and remote_tip(root, job.branch) == checkout.commit:
        branch = job.branch
    return Source(checkout.commit, branch, checkout.repository or job.repository, checkout.dirty, checkout.repository)
