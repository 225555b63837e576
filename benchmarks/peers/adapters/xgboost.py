from collections.abc import Iterator
from functools import partial

import xgboost

from benchmarks.peers.adapters import LAYOUTS, Model, Variant


def variants(model: Model, threads: int) -> Iterator[Variant]:
    booster = xgboost.Booster({"nthread": threads}, model_file=model.native)
    predict = partial(booster.inplace_predict, validate_features=False)
    for layout, order in LAYOUTS.items():
        yield Variant(layout, predict, order=order)
