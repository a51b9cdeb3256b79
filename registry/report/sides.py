"""Says exactly what a diff compared."""

from collections.abc import Sequence
from datetime import UTC

from registry.records.diff import Compared
from registry.records.text import clipped


def side_lines(sides: Sequence[Compared], *, brief: bool = False) -> list[str]:
    """Returns a line for the old side and one for the new. Times are in UTC, so that every machine writes the same."""
    lines = []
    for title, side in zip(("Old", "New"), sides, strict=False):
        facts = [", ".join(side.aliases), f"sha256:{side.digest[:12] if brief else side.digest}"]
        if side.pushed_at:
            facts.append(f"pushed {side.pushed_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC")
        if side.yanked:
            facts.append(f"yanked: {clipped(side.yanked, 500)}")
        lines.append(f"{title}: {'; '.join(filter(None, facts))}")
    return lines
