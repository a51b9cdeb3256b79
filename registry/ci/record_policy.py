"""Decides whether `registry ci` records models or only reports."""

from collections.abc import Sequence

from registry.ci.job import Job
from registry.ci.provenance import Source, repository_name
from registry.records.errors import BadInput


def should_record(job: Job | None, here: Source, models: Sequence[Source], main_branch: str | None) -> tuple[bool, str]:
    """Returns the decision and its reason. `here` is the current folder's source. Raises if the branch is unknown."""
    if job and job.is_review:
        return False, "this is a pull request"
    if job and job.is_tag:
        return False, "this is a tag"
    main = main_branch or (job.main_branch if job else "")
    mains = [main] if main else ["main", "master"]
    for source in (here, *(model for model in models if _is_same_project(here, model))):
        if source.branch in mains:
            continue
        if branch := source.branch or (job.branch if job and job.branch not in mains else ""):
            return False, f"{branch} is not the main branch"
        if not job and not source.git_error:
            return False, "this is not on a branch"
        raise BadInput(
            f"Cannot tell whether this is the main branch: {_cause(job, source)} Or pass --record or --no-record.",
            "unknown-branch",
        )
    return True, f"this is {here.branch}"


def _is_same_project(here: Source, model: Source) -> bool:
    """True if the model is in any checkout of this project, and not in another repository such as a submodule."""
    if model.git_error:
        return True
    return bool(model.commit) and repository_name(here.remote) in ("", repository_name(model.remote))


def _cause(job: Job | None, source: Source) -> str:
    if source.git_error or not job:
        return source.git_error
    if job.branch:
        return (
            f"the job is for {job.branch}, but its checkout is detached at {source.commit[:12]}, which is neither the "
            f"job's commit nor origin/{job.branch}. Check out a branch."
        )
    if job.system == "jenkins":
        return "the job names no branch. Set BRANCH_NAME."
    return "the job does not say which branch its models come from. Run this in the job that exports them."
