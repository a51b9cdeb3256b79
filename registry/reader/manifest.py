"""Resolves a reference to a checked manifest. It is a module of its own so that a pull does not import onnx."""

from registry.protocol.requests import Backend, Resolve
from registry.records.errors import Damaged
from registry.records.recipes import check_recipes, version_digest
from registry.records.refs import Ref
from registry.records.versions import Manifest


def resolve(backend: Backend, ref: Ref) -> Manifest:
    """The manifest is validated, since its paths and its digest become file names on this machine."""
    manifest = backend.call(Resolve(str(ref)))
    check_recipes(manifest.files)
    if version_digest(manifest.files) != manifest.digest or not manifest.digest.startswith(ref.digest or ""):
        raise Damaged(f"The files that the registry lists for {ref} do not have its digest.", "wrong-digest")
    return manifest
