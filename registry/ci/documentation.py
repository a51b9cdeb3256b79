"""Tells the attachments that only describe a model from those that a program may read."""

import posixpath
import re

_DOCUMENTATION = re.compile(
    r"(?!.*(prompt|template)).*\.(md|markdown|rst|adoc|pdf)"
    r"|(readme|licen[cs]e|copying|notice|authors|changelog|changes|model[-_]?card)(\.txt|\.html)?"
    r"|licen[cs]e-\w+|citation\.(cff|bib)"
    r"|(.*\.)?metrics\.json",
    re.IGNORECASE,
)


def is_documentation(path: str) -> bool:
    """Goes by the name. A `.txt` file does not count as such, since vocabularies and labels are text files."""
    return bool(_DOCUMENTATION.fullmatch(posixpath.basename(path)))
