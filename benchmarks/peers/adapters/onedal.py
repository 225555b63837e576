import pickle
from collections.abc import Iterator
from pathlib import Path

import daal4py

from benchmarks.peers.adapters import LAYOUTS, Model, Variant, score_scale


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
    for layout, order in LAYOUTS.items():
        yield Variant(layout, predict, order=order, scores=score_scale(model))
