from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tl2cgen
import treelite

from benchmarks.peers.adapters import Model, Variant, score_scale


def build(model: Model, product: Path) -> None:
    if model.library == "sklearn":
        forest = treelite.sklearn.import_model(model.estimator())
    else:
        forest = getattr(treelite.frontend, f"load_{model.library}_model")(model.native)
    # Branch hints come from the very rows that will be timed, which is the best case.
    hints = product.with_name("hints.json")
    dtype = "float32" if model.library == "xgboost" else "float64"
    tl2cgen.annotate_branch(forest, tl2cgen.DMatrix(model.rows().astype(dtype)), hints, nthread=1)
    parameters = {
        "annotate_in": str(hints),
        "quantize": int(product.stem == "quantized"),
        "parallel_comp": 32,  # Small files compile much faster than one large one.
    }
    tl2cgen.export_lib(forest, "gcc", product, parameters, nthread=1, options=["-march=native"])


def variants(model: Model, threads: int) -> Iterator[Variant]:
    for product in sorted(model.products.glob("*.so")):
        predictor = tl2cgen.Predictor(product, nthread=threads)
        yield Variant(
            product.stem,
            lambda x, predictor=predictor: predictor.predict(tl2cgen.DMatrix(x)),
            dtype=np.dtype(predictor.threshold_type).type,
            scores=score_scale(model),
        )
