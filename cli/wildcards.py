"""Expands `*` and `~` in paths on Windows, whose shells leave that to the program.

Click would expand every argument, also a pattern of names such as `nlp/*`, a query or a message.
"""

import os
import re
from functools import partial
from typing import Any

import click


def expand_paths(command: click.Command) -> None:
    """Adds expansion to each parameter of this command and its subcommands that is a click.Path, PATH or FILE."""
    for parameter in command.params:
        if isinstance(parameter.type, click.Path) or re.search(r"\b(PATH|FILE)\b", parameter.metavar or ""):
            parameter.callback = partial(_expand, parameter.callback)
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            expand_paths(subcommand)


def _expand(callback: Any, context: click.Context, parameter: click.Parameter, value: Any) -> Any:
    if value and isinstance(value, tuple):
        value = tuple(match for pattern in value for match in _matches(pattern))
    elif value:
        value, *others = _matches(value)
        if others:
            raise click.BadParameter(f"the pattern matches {len(others) + 1:,} files, and only one is taken here.")
    return callback(context, parameter, value) if callback else value


def _matches(pattern: Any) -> list[Any]:
    """The matching paths, as str or Path like the pattern. An unmatched pattern stays, for the command to report."""
    from glob import glob

    if os.path.lexists(pattern):  # such as model[1].onnx
        return [pattern]
    path = os.path.expanduser(pattern)
    return [type(pattern)(match) for match in sorted(glob(path, recursive=True)) or [path]]
