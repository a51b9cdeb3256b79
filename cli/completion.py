"""Shell completion."""

import click
from click.shell_completion import CompletionItem, get_completion_class

from registry.cli.command import Command
from registry.cli.output import Styled, emit
from registry.records.errors import RegistryError


def references(context: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    from registry.api import Registry
    from registry.records.config import locate

    name, colon, _label = typed.partition(":")
    try:
        if locate(address := context.meta.get("registry.registry")).is_absent:  # completion must not create a registry
            return []
        with Registry.open(address) as registry:
            if colon:
                hits = registry.versions(name, limit=200)
                candidates = [f"{name}:{label}" for hit in hits for label in (*hit.aliases, hit.version)]
            else:
                candidates = [model.name for model in registry.models()]
    except RegistryError:
        return []
    return [CompletionItem(candidate) for candidate in candidates if candidate.casefold().startswith(typed.casefold())]


def references_or_files(context: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    return references(context, parameter, typed) or [CompletionItem(typed, type="file")]


@click.command(cls=Command, short_help="Print a shell completion script.")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """\b
      eval "$(registry completion bash)"     # in ~/.bashrc; likewise zsh
      registry completion fish | source

    Print the script that lets your shell complete commands, options and model names.
    """
    completer = get_completion_class(shell)
    assert completer
    script = completer(click.get_current_context().find_root().command, {}, "registry", "_REGISTRY_COMPLETE").source()
    emit({"script": script}, lambda _: [Styled(script)])
