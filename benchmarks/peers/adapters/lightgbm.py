from collections.abc import Iterator
from functools import partial

import lightgbm

from benchmarks.peers.adapters import Model, Variant


def variants(model: Model, threads: int) -> Iterator[Variant]:
    booster = lightgbm.Booster(model_file=model.native)
    yield Variant("default", partial(booster.predict, num_threads=threads))
