from collections.abc import Iterator
from functools import partial

import catboost

from benchmarks.peers.adapters import LAYOUTS, Model, Variant


def variants(model: Model, threads: int) -> Iterator[Variant]:
    booster = catboost.CatBoost().load_model(str(model.native))
    for layout, order in LAYOUTS.items():
        yield Variant(layout, partial(booster.predict, thread_count=threads), order=order)
