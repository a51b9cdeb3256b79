"""Writes a review's report, and outputs for later steps, to where the CI system reads them."""

import os
from pathlib import Path

from registry.records.ci import Review
from registry.report.ci import review_markdown

_SUMMARY_BYTES = 1_000_000  # GitHub drops a step's summary past 1 MiB


def publish(review: Review, report: Path | None, outputs: Path | None, *, comment: bool = False) -> str | None:
    """With `comment`, it also posts the report on the pull request, and returns a sentence on how that went."""
    text = review_markdown(review, _SUMMARY_BYTES)
    recorded = [f"{model.name}:{model.version}" for model in review.models if model.version]
    # A model's name has no space or line break, so none can add an output of its own.
    values = {
        "passed": str(review.passed).lower(),
        "recorded": " ".join(recorded),
        "failed": " ".join(model.name for model in review.models if model.status in ("failed", "error")),
    }
    _write(report, text, "w")
    _write(outputs, "".join(f"REGISTRY_{key.upper()}={value}\n" for key, value in values.items()), "w")
    _write(os.environ.get("GITHUB_STEP_SUMMARY"), text, "a")
    _write(os.environ.get("GITHUB_OUTPUT"), "".join(f"{key}={value}\n" for key, value in values.items()), "a")
    if not comment:
        return None
    from registry.ci.comment import post_comment

    return post_comment(review)


def _write(path: Path | str | None, text: str, mode: str) -> None:
    if path:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with open(path, mode, encoding="utf-8", newline="\n") as file:
            file.write(text)
