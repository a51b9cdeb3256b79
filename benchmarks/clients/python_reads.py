"""Times reads through the Python API, of a registry that has m:1 and m:2."""

import json
import statistics
import timeit

from registry import Registry

with Registry.open() as models:
    reads = {
        "search": lambda: models.search("op:Conv"),
        "show": lambda: models.show("m:1"),
        "check": lambda: models.check("m:1"),
        "log": lambda: models.log("m"),
        "ops": models.ops,
        "diff": lambda: models.diff("m:1", "m:2"),
    }
    print(
        json.dumps({name: statistics.median(timeit.repeat(read, number=1, repeat=3)) for name, read in reads.items()})
    )
