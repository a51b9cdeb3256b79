from collections.abc import Iterator
from typing import TYPE_CHECKING, BinaryIO

import click

from registry.cli.command import Command, open_registry
from registry.cli.completion import references
from registry.cli.output import bold, dim, emit, line

if TYPE_CHECKING:
    from registry.records.about import About


@click.command(cls=Command, short_help="Say what a model is for, or read that.")
@click.argument("name", shell_complete=references)
@click.option("--description", metavar="TEXT", help="What the model does, in a sentence or two.")
@click.option("--owner", metavar="WHO", help="The person or team to ask about it.")
@click.option("--card", metavar="FILE", type=click.File("rb"), help="A Markdown model card, or - for standard input.")
@click.option("--no-card", is_flag=True, help="Remove the card.")
def describe(name: str, description: str | None, owner: str | None, card: BinaryIO | None, no_card: bool) -> None:
    """\b
      registry describe bert --description "Ranks support tickets" --owner nlp-team
      registry describe bert --card README.md
      registry describe bert                 # prints them

    These belong to the model, so changing them makes no version. An empty text clears a field.
    """
    if card and no_card:
        raise click.UsageError("Give --card or --no-card, not both.")
    registry, text = open_registry(), "" if no_card else _read(card) if card else None
    if description is owner is text is None:
        emit(registry.about(name), lambda about: _lines(about, whole=True))
    else:
        emit(registry.describe(name, description=description, owner=owner, card=text), _lines)


def _read(card: BinaryIO) -> str:
    from registry.records.about import encoding_of
    from registry.records.errors import BadInput

    data = card.read()
    try:
        return data.decode(encoding_of(data))
    except UnicodeDecodeError:
        raise BadInput(f"{card.name} is not UTF-8 text. Save it as UTF-8.", "bad-text") from None


def _lines(about: "About", whole: bool = False) -> Iterator[str]:
    yield line(bold(about.name), "  ", dim(f"owned by {about.owner}" if about.owner else "no owner"))
    yield from map(line, about.description.splitlines()) if about.description else [dim("no description")]
    if not about.card:
        yield dim("no card")
    elif whole:
        yield from ("", dim(f"From {about.readme}, since the model has no card:")) if about.readme else ("",)
        yield from (line(text.expandtabs(4)) for text in about.card.splitlines())
    else:
        yield dim(f"a card of {len(about.card):,} characters; `registry describe {about.name}` prints it")
