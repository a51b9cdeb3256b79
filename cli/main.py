"""The entry point."""

import io
import sys
from collections import UserDict
from gc import freeze
from pkgutil import resolve_name
from typing import Any

import click

from registry.cli.command import Group, shared_options
from registry.cli.wildcards import expand_paths
from registry.records.process import QuickExit, tune_process

_COMMANDS = {
    "push": "push:push",
    "pull": "pull:pull",
    "show": "show:show",
    "list": "list:list_",
    "search": "search:search",
    "ops": "search:ops",
    "diff": "diff:diff",
    "check": "check:check",
    "run": "run:run",
    "target": "target:target",
    "ci": "ci:ci",
    "alias": "alias:alias",
    "yank": "yank:yank",
    "tag": "tag:tag",
    "describe": "describe:describe",
    "log": "log:log",
    "rm": "trash:rm",
    "restore": "trash:restore",
    "prune": "trash:prune",
    "gc": "gc:gc",
    "usage": "usage:usage",
    "verify": "verify:verify",
    "recover": "recover:recover",
    "copy": "copy:copy",
    "import": "import_:import_",
    "serve": "serve:serve",
    "token": "token:token",
    "webhook": "webhook:webhook",
    "login": "login:login",
    "logout": "login:logout",
    "whoami": "login:whoami",
    "reindex": "reindex:reindex",
    "cache": "cache:cache",
    "completion": "completion:completion",
}


class _LazyCommands(UserDict[str, Any]):
    """Imports a command's module when the command is asked for."""

    def __getitem__(self, name: str) -> Any:
        return resolve_name(f"registry.cli.{self.data[name]}")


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
main.commands = _LazyCommands(_COMMANDS)


def run() -> None:
    """Runs `main` with process-wide settings, which a library must not impose on its caller."""
    tune_process()
    quick_exit = QuickExit()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if sys.platform == "win32":
        expand_paths(main)
    try:
        main(prog_name="registry", windows_expand_args=False)
    except SystemExit as ended:
        quick_exit.status = ended.code
        raise
    finally:
        freeze()  # skips the garbage collection at exit
