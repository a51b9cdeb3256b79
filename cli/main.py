"""The entry point."""

import io
import sys
from gc import freeze

import click

from registry.cli.alias import alias
from registry.cli.cache import cache
from registry.cli.check import check
from registry.cli.ci import ci
from registry.cli.command import Group, shared_options
from registry.cli.completion import completion
from registry.cli.copy import copy
from registry.cli.describe import describe
from registry.cli.diff import diff
from registry.cli.gc import gc
from registry.cli.import_ import import_
from registry.cli.list import list_
from registry.cli.log import log
from registry.cli.login import login, logout, whoami
from registry.cli.pull import pull
from registry.cli.push import push
from registry.cli.recover import recover
from registry.cli.reindex import reindex
from registry.cli.run import run as run_command
from registry.cli.search import ops, search
from registry.cli.serve import serve
from registry.cli.show import show
from registry.cli.tag import tag
from registry.cli.target import target
from registry.cli.token import token
from registry.cli.trash import prune, restore, rm
from registry.cli.usage import usage
from registry.cli.verify import verify
from registry.cli.webhook import webhook
from registry.cli.wildcards import expand_paths
from registry.cli.yank import yank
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
    push,
    pull,
    show,
    list_,
    search,
    ops,
    diff,
    check,
    run_command,
    target,
    ci,
    alias,
    yank,
    tag,
    describe,
    log,
    rm,
    restore,
    prune,
    gc,
    usage,
    verify,
    recover,
    copy,
    import_,
    serve,
    token,
    webhook,
    login,
    logout,
    whoami,
    reindex,
    cache,
    completion,
):
    main.add_command(command)


def run() -> None:
    """Runs `main` with process-wide settings, which a library must not impose on its caller."""
    tune_process()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if sys.platform == "win32":
        expand_paths(main)
    try:
        main(prog_name="registry", windows_expand_args=False)
    finally:
        freeze()  # skips the garbage collection at exit
