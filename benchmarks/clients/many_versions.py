"""Pushes many versions of one small model: NAME COUNT."""

import sys

from benchmarks.graphs import chain, weights
from registry import Registry

name, count = sys.argv[1], int(sys.argv[2])
with Registry.open() as models:
    for number in range(count):
        models.push(chain(weights(30, 4, seed=number)), name=name, metrics={"loss": 1 / (number + 1)})
