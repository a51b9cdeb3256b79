"""The entry point."""

import gc
import io
import sys

import click

from registry.cli import (
    alias,
    cache,
    check,
    ci,
    completion,
    copy,
    diff,
    listing,
    log,
    pull,
    push,
    reindex,
    search,
    serve,
    show,
    space,
    tag,
    token,
    trash,
    verify,
)
from registry.cli.command import Group, shared_options
from registry.cli.wildcards import expand_paths
from registry.records.process import tune_process


@click.group(cls=Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="onnx-registry")
def main() -> None:
    """A model registry and metadata index for ONNX.

    \b
      registry push model.onnx --name bert --alias staging
      registry search op:Attention 'opset:>=17'
      registry show bert:staging
      registry pull bert:staging
    """


main.params += shared_options()
for command in (
    push.push,
    pull.pull,
    show.show,
    listing.list_,
    search.search,
    search.ops,
    diff.diff,
    check.check,
    check.target,
    ci.ci,
    alias.alias,
    tag.tag,
    log.log,
    trash.rm,
    trash.restore,
    trash.prune,
    space.gc,
    space.usage,
    verify.verify,
    verify.recover,
    copy.copy,
    serve.serve,
    token.token,
    token.login,
    token.logout,
    token.whoami,
    reindex.reindex,
    cache.cache,
    completion.completion,
):
    main.add_command(command)


def run() -> None:
    """`main`, with the settings that suit a process of our own and would be rude in a library."""
    tune_process()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if sys.platform == "win32":
        expand_paths(main)
    try:
        main(prog_name="registry", windows_expand_args=False)
    finally:
        gc.freeze()  # spares the collection at exit
