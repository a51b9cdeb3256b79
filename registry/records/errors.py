"""The errors that users see. `code` is stable; the message says what to do next."""

DATA_ADVICE = "Put its data files beside it."


class RegistryError(Exception):
    code = "failed"

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        if code:
            self.code = code


class BadInput(RegistryError):
    """A name, query or other argument that cannot be used."""

    code = "bad-input"


class BadModel(RegistryError):
    """A file that is not a valid ONNX model, or that has missing external data."""

    code = "not-a-model"


class TooLarge(RegistryError):
    """The input exceeds one of the documented limits."""

    code = "too-large"


class NotFound(RegistryError):
    code = "not-found"


class Conflict(RegistryError):
    """The request is valid, but conflicts with the registry's current state."""

    code = "conflict"


class Damaged(RegistryError):
    """Stored bytes are missing, or do not match their digest."""

    code = "damaged"


class Unavailable(RegistryError):
    """The registry, its database or its store cannot be reached. Trying again may help."""

    code = "unavailable"


class Unauthorized(RegistryError):
    """No token, or one that is unknown, expired or revoked."""

    code = "unauthorized"


class Forbidden(RegistryError):
    """The token is valid, but does not allow this request."""

    code = "forbidden"


class GateFailed(RegistryError):
    """A gate failed, so the alias was not moved."""

    code = "gate"


def as_registry_error(error: RegistryError | OSError) -> RegistryError:
    if isinstance(error, RegistryError):
        return error
    where = f"{error.filename}: " if error.filename else ""
    kind = NotFound if isinstance(error, FileNotFoundError) else RegistryError
    return kind(f"{where}{error.strerror or error}", "no-such-file" if kind is NotFound else "file-error")


def from_notice(code: str, message: str) -> RegistryError:
    """Return the error for a refusal that came as a Notice inside a response."""
    if code.startswith("no-such-"):
        return NotFound(message, code)
    kinds = {"name-taken": Conflict, "yanked": Conflict, "too-large": TooLarge, "forbidden": Forbidden}
    return kinds.get(code, BadInput)(message, code)
