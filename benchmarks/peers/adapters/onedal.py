import pickle
from collections.abc import Callable, Iterator
from pathlib import Path

import daal4py
import numpy as np

from benchmarks.peers.adapters import LAYOUTS, Model, Variant


def build(model: Model, product: Path) -> None:
    if model.stem.name == "lgb_cat":  # Its converter would fail with an obscure message.
        raise NotImplementedError("categorical features are not supported")
    source = model.estimator()
    if model.library == "sklearn":
        import treelite

        source = treelite.sklearn.import_model(source)
    product.write_bytes(pickle.dumps(daal4py.mb.convert_model(source)))


def variants(model: Model, threads: int) -> Iterator[Variant]:
    daal4py.daalinit(threads)
    converted = pickle.loads((model.products / "converted.pkl").read_bytes())
    predict = converted.predict_proba if converted.is_classifier_ else converted.predict
    scores = _isolation_scores(model) if model.stem.name == "iforest" else np.asarray
    for layout, order in LAYOUTS.items():
        yield Variant(layout, predict, order=order, scores=scores)


def _isolation_scores(model: Model) -> Callable[[np.ndarray], np.ndarray]:
    """It stops at the mean depth of a row's leaves. The last step is done off the clock."""
    samples = model.estimator().max_samples_
    usual_depth = 2 * (np.log(samples - 1) + np.euler_gamma - (samples - 1) / samples)
    return lambda depth: 0.5 - np.exp2(-depth / usual_depth)
