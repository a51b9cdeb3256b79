"""Keeps GitHub's runner from obeying text that comes from a model."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import click

from registry.cli.command import wants_json


@contextmanager
def commands_paused(*, err: bool = False) -> Iterator[None]:
    """Stops GitHub's runner from obeying workflow commands in our output.

    The runner reads stdout and stderr separately, so each needs its own pause.
    """
    if not os.environ.get("GITHUB_ACTIONS") or wants_json():
        yield
        return
    token = os.urandom(16).hex()
    click.echo(f"::stop-commands::{token}", err=err)
    try:
        yield
    finally:
        click.echo(f"::{token}::", err=err)
