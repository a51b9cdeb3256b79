"""Runs the named benchmarks, or all, and prints Markdown."""

import sys

from benchmarks import (
    archive,
    diff,
    fleet,
    interfaces,
    large,
    links,
    local,
    maintenance,
    postgres_search,
    run,
    search,
    server,
    shapes,
    steps,
)

BENCHMARKS = {
    "transfer": local.transfer,
    "memory": local.memory,
    "many": local.many,
    "search": search.search,
    "diff": diff.diff,
    "run": run.compare_outputs,
    "differences": maintenance.deltas,
    "gc": maintenance.gc,
    "pages": interfaces.pages,
    "interfaces": interfaces.interfaces,
    "commands": interfaces.commands,
    "shapes": shapes.shapes,
    "larger-shapes": shapes.larger,
    "large-graph": shapes.large_graph,
    "team-shapes": shapes.for_a_team,
    "server-transfer": server.transfer,
    "large": large.in_a_folder,
    "large-s3": large.on_s3,
    "relay": links.relay,
    "links": links.links,
    "fleet": fleet.fleet,
    "server-memory": server.memory,
    "archive": archive.archive,
    "postgres-search": postgres_search.search,
    "steps": steps.steps,  # last: it makes this process large, which would count in the memory of its children
}

if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
    raise SystemExit(f"No benchmark is named {min(unknown)}. There are: {', '.join(BENCHMARKS)}.")
for name in sys.argv[1:] or BENCHMARKS:
    BENCHMARKS[name]()
