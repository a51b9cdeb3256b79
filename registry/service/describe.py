"""A model's description, owner and card."""

from functools import partial

from registry.index import descriptions, versions
from registry.protocol.requests import Describe, GetAbout
from registry.records.about import About, AboutField, checked_about, encoding_of
from registry.records.errors import BadInput
from registry.records.limits import CARD_CHARS
from registry.records.recipes import Recipe
from registry.records.refs import is_whole_model, parse_ref
from registry.service.context import Context

_CUT = "\n\n*The rest is cut here. Pull the file to read all of it.*"


def describe(context: Context, request: Describe) -> About:
    given: dict[AboutField, str | None] = {
        "description": request.description,
        "owner": request.owner,
        "card": request.card,
    }
    fields = checked_about({field: text for field, text in given.items() if text is not None})
    if not is_whole_model(request.name):
        name = parse_ref(request.name).name
        raise BadInput(f"A description, an owner and a card belong to the whole model. Describe {name}.", "bad-name")
    with context.transaction() as transaction:
        model = versions.resolve_model(transaction.connection, request.name)
        context.caller.require_write(model.name)
        current = descriptions.read(transaction.connection, model.model_id)
        if changes := {field: text for field, text in fields.items() if text != current[field]}:
            transaction.record("describe", model=model.name, about=changes)
    return _about(model.name, current | fields)


def about(context: Context, request: GetAbout) -> About:
    with context.database.read() as connection:
        resolve = versions.resolve_model if is_whole_model(request.ref) else versions.resolve
        version = resolve(connection, request.ref.partition("#")[0])
        result = _about(version.name, descriptions.read(connection, version.model_id))
        files = [] if result.card else versions.manifest(connection, version).files
    if readme := next((file for file in files if file.path.lower() == "readme.md"), None):
        result.card, result.readme = _text_of(context, readme), f"{version}#{readme.path}"
    return result


def _about(name: str, fields: dict[AboutField, str]) -> About:
    return About(name, fields["description"] or None, fields["owner"] or None, fields["card"] or None)


def _text_of(context: Context, file: Recipe) -> str:
    from registry.service.read_chunks import read_chunks
    from registry.store.random_access import Chunks, stored_files

    source = stored_files([file], Chunks(partial(read_chunks, context)))[file.path]
    data = bytes(source.read(0, min(file.size, 4 * (CARD_CHARS + 2))))  # a character takes at most four bytes
    text = data.decode(encoding_of(data), "replace")
    return text[:CARD_CHARS] + _CUT if len(text) > CARD_CHARS else text
