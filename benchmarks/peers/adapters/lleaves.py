from collections.abc import Iterator
from functools import partial
from pathlib import Path

import lleaves

from benchmarks.peers.adapters import Model, Variant


def build(model: Model, product: Path) -> lleaves.Model:
    """Compile, or load the product if it exists."""
    compiled = lleaves.Model(str(model.native))
    # Its manual suggests one block of all trees for single rows: on `lgb` that passes the limit.
    compiled.compile(cache=str(product), fcodemodel="small", use_fp64=False)
    return compiled


def variants(model: Model, threads: int) -> Iterator[Variant]:
    compiled = build(model, model.products / "blocked.o")
    for jobs in sorted({1, threads}):
        yield Variant(f"n_jobs={jobs}", partial(compiled.predict, n_jobs=jobs))
