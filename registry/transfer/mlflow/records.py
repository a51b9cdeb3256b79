"""What the import reads from MLflow, in MLflow's own terms."""

from datetime import UTC, datetime, timedelta

from msgspec import Struct


class SourceModel(Struct):
    name: str
    created_ms: int
    description: str = ""
    tags: dict[str, str] = {}
    aliases: dict[str, int] = {}


class SourceVersion(Struct):
    name: str
    number: int
    created_ms: int
    user: str = ""
    description: str = ""
    tags: dict[str, str] = {}
    stage: str = "None"
    status: str = "READY"
    source: str = ""
    run_id: str = ""
    run_link: str = ""
    model_id: str = ""

    @property
    def created(self) -> datetime:
        return datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=self.created_ms)


class SourceRun(Struct):
    """What a version's run and its logged model say about it."""

    id: str = ""
    experiment: str = ""
    user: str = ""
    tags: dict[str, str] = {}
    metrics: dict[str, float] = {}
    problems: list[str] = []


class SourceFiles(Struct):
    location: str
    sizes: dict[str, int]
    """By path below `location`."""
    graph: str | None = None
    """Set if the version names one file of the folder."""
