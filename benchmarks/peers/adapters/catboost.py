from collections.abc import Iterator
from functools import partial

import catboost

from benchmarks.peers.adapters import LAYOUTS, Model, Variant


def variants(model: Model, threads: int) -> Iterator[Variant]:
    booster = catboost.CatBoost().load_model(str(model.native))
    kind = "Probability" if model.table.exists() else "RawFormulaVal"
    predict = partial(booster.predict, prediction_type=kind, thread_count=threads)
    for layout, order in LAYOUTS.items():
        yield Variant(layout, predict, order=order)
