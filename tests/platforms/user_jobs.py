"""Do what users do with an installed wheel, check the answers, and save their bits.

proofs.py runs this on each platform, in a scratch folder: python user_jobs.py [--one-process]
"""

import multiprocessing
import pickle
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import trainer_corpus
import tree_corpus
from trainers.answers import as_codes, assert_same_margins

import ortboost
from ortboost import _native
from ortboost._cli import app

FOLDER = Path("mödels 模型")


def command(*arguments):
    assert not app(list(map(str, arguments)), standalone_mode=False)


def main_job():
    """Optimise an export in place of an older result, then serve it and score files with it."""
    case = tree_corpus.Case("xgboost_multiclass")
    FOLDER.mkdir()
    model, fast = shutil.copy(case.model, FOLDER / "model.onnx"), FOLDER / "fast.onnx"
    fast.write_text("an older result")
    command("optimize", model, "-o", fast, "--data", case.data)
    assert b"ai.ortboost" in fast.read_bytes()
    stock = onnxruntime.InferenceSession(fast, ortboost.register(tree_corpus.options(threads=2)))
    case.check(stock)
    case.check(ours := ortboost.InferenceSession(fast))
    command("restore", fast, "-o", fast)  # Two sessions have it open.
    case.check(tree_corpus.stock(fast))

    (x,) = case.feeds.values()
    forest = pickle.loads(pickle.dumps(ortboost.Forest(model, threads=2)))
    yield "forest", forest.predict_proba(np.tile(x, (50, 1)))
    yield "row", forest.predict_proba(list(x[0]))
    if "--one-process" not in sys.argv:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            assert np.array_equal(
                pool.submit(forest.predict_proba, x).result(), forest.predict_proba(x)
            )
    yield "session", ours.run(None, case.feeds)[1]

    table = pd.DataFrame(x).add_prefix("größe ")
    table.to_csv(FOLDER / "rows.csv", index=False)
    table.to_parquet(FOLDER / "rows.parquet")
    command("predict", model, FOLDER / "rows.csv", "-o", FOLDER / "scores.parquet")
    command("predict", model, FOLDER / "rows.parquet", "-o", FOLDER / "scores.csv")
    yield "scores.parquet", pd.read_parquet(FOLDER / "scores.parquet").to_numpy()
    yield "scores.csv", np.frombuffer((FOLDER / "scores.csv").read_bytes(), np.uint8)


def exports():
    for case in tree_corpus.cases("export", "corrected"):
        case.check(session := tree_corpus.ours(case.model))
        if "pipeline" not in case.name:  # Those may keep nodes of ONNX Runtime's.
            for name, value in tree_corpus.outputs(session, case.feeds).items():
                yield f"{case.name} {name}", value


def trainers_files():
    for case, file in trainer_corpus.FILES:
        x = as_codes(case.frame) if case.name == "xgboost_unicode" else case.frame
        forest = ortboost.Forest(file, **case.options)
        assert_same_margins(forest, x, case.expected["margin"])
        predict = forest.predict_proba if "label" in case.expected else forest.predict
        yield f"{case.name}{file.suffix}", predict(x)
        if case.name.endswith("_binary"):
            yield f"{case.name}{file.suffix} SHAP", forest.shap_values(x)


def errors():
    """An exception must find its way from the operator library to the module, and on to Python."""
    case = trainer_corpus.Case("xgboost_categories")
    rows = case.rows.assign(city="Atlantis")
    with pytest.raises(ortboost.OrtboostError, match="'Atlantis', which is none of"):
        ortboost.Forest(case.files[0]).predict(rows)
    session = ortboost.InferenceSession(ortboost.convert(case.files[0]).SerializeToString())
    types = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(int64)": np.int64}
    feeds = {
        x.name: np.ones((1, 1), types[x.type]) if x.type in types else np.array([["Atlantis"]])
        for x in session.get_inputs()
    }
    with pytest.raises(Exception, match="'Atlantis', which is none of"):
        session.run(None, feeds)


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # As the command does.
    answers = dict([*main_job(), *exports(), *trainers_files()])
    answers["instruction sets"] = np.array(_native.available_targets())
    errors()
    np.savez("answers.npz", **{n: a for n, a in answers.items() if np.asarray(a).dtype != object})
