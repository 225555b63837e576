from collections.abc import Iterator
from functools import partial
from pathlib import Path

import lignum
import numpy as np

from benchmarks.peers.adapters import Model, Variant


def build(model: Model, product: Path) -> None:
    forest = lignum.load(str(model.native))
    forest.compile(library=product, work_dir=str(product.parent / "sources"), jobs=1)


def variants(model: Model, threads: int) -> Iterator[Variant]:
    load = partial(lignum.load, str(model.native))
    loaded = {"binned": load(), "direct": load(binned=False)}
    compiled = model.products / "compiled.so"
    if compiled.exists():
        loaded["compiled"] = load(compiled=compiled)
    for name, forest in loaded.items():
        # It looks categories up only for CatBoost.
        predict, takes_tables = partial(forest.predict, n_jobs=threads), model.library == "catboost"
        yield Variant(name, predict, dtype=np.float64, takes_tables=takes_tables)
