"""Small models and tables for the tests of `ortboost predict`."""

import re
from pathlib import Path

import numpy as np
import onnx.parser
import pyarrow as pa
import pyarrow.parquet as pq
from tree_corpus import Case

import ortboost

REGRESSOR = Case("lightgbm_regressor_missing")


def parse(graph):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 19]> {graph}')


def echo(declaration):
    """A model whose output `y` is its input `x`, so that results show what it was fed."""
    return parse(f"echo ({declaration} x) => ({declaration} y) {{ y = Identity(x) }}")


def write(path, table, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(table), path, row_group_size=50_000, **options)


def numbered_rows(rows):
    """Return a table for REGRESSOR with an `id`, and the answers of `InferenceSession`."""
    ((name, sample),) = REGRESSOR.feeds.items()
    picks = np.random.default_rng(0).integers(len(sample), size=(rows, sample.shape[1]))
    x = np.take_along_axis(sample, picks, axis=0)
    features = {f"f{i}": pa.array(column, from_pandas=True) for i, column in enumerate(x.T)}
    (answers,) = ortboost.InferenceSession(REGRESSOR.model).run(None, {name: x})
    return pa.table({"id": np.arange(rows)} | features), answers.ravel()


def assert_scored(path, answers):
    """Every row is there once, in order, with the same bits."""
    ids, scores = pq.read_table(path).columns
    np.testing.assert_array_equal(ids, np.arange(len(answers)))
    np.testing.assert_array_equal(scores.to_numpy().view(np.uint32), answers.view(np.uint32))


def recipe(words):
    """Return the first block of code in docs/guide/scoring-files.md that holds these words."""
    page = (Path(__file__).parents[1] / "docs/guide/scoring-files.md").read_text(encoding="utf-8")
    return next(block for block in re.findall(r"```\w+\n(.*?)```", page, re.S) if words in block)
