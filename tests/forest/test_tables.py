"""Every kind of table gives the answers of the same numbers as a matrix."""

import sys
import threading
import tracemalloc
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from tree_corpus import Case

import ortboost

XGB = Case("xgboost_regressor_missing")
(X,), (EXPECTED,) = XGB.feeds.values(), XGB.expected.values()
NAMES = [f"x{i}" for i in range(X.shape[1])]
FOREST = ortboost.Forest(XGB.model)


def frame(x=X):
    return pd.DataFrame(x, columns=NAMES)


def arrow(x=X):
    return pa.Table.from_pandas(frame(x))  # NaN becomes null.


def unevenly_chunked():
    columns = [column.combine_chunks() for column in arrow().columns]
    cuts = [3 + 5 * i for i in range(len(columns))]
    chunked = [pa.chunked_array([c[:n], c[:0], c[n:]]) for c, n in zip(columns, cuts, strict=True)]
    return pa.table(chunked, NAMES)


TABLES = {
    "pandas": frame,
    "pandas, a block for each column": lambda: pd.concat([c for _, c in frame().items()], axis=1),
    "pandas, reversed twice": lambda: frame(X[::-1].copy())[::-1],
    "pandas, nullable": lambda: frame().astype("Float64"),
    "pandas, nullable and strided": lambda: frame(np.repeat(X, 2, 0)).astype("Float32")[::2],
    "pandas, objects": lambda: frame().astype(object).where(frame().notna(), pd.NA),
    "pandas, on Arrow": lambda: unevenly_chunked().to_pandas(types_mapper=pd.ArrowDtype),
    "pandas, sparse": lambda: frame().astype(pd.SparseDtype(np.float32)),
    "Arrow": arrow,
    "Arrow, chunked": unevenly_chunked,
    "Arrow, a slice of a batch": lambda: arrow(np.vstack([X[:5], X])).to_batches()[0][5:],
    "Arrow, structs": lambda: arrow(np.vstack([X[:5], X])).to_batches()[0].to_struct_array()[5:],
    "Arrow, a stream": lambda: arrow().to_reader(max_chunksize=7),
    "polars": lambda: pl.from_arrow(unevenly_chunked(), rechunk=False),
    "dict of arrays": lambda: dict(zip(NAMES, X.T, strict=True)),
    "dict of [rows, 1]": lambda: {name: X[:, [i]] for i, name in enumerate(NAMES)},
    "dict of big-endian": lambda: dict(zip(NAMES, X.T.astype(">f8"), strict=True)),
    "dict of masked": lambda: {
        name: np.ma.array(np.nan_to_num(x), mask=np.isnan(x))
        for name, x in zip(NAMES, X.T, strict=True)
    },
    "dict of lists": lambda: arrow().to_pydict(),
    "dict of Series": lambda: dict(frame().items()),
    "dict of polars": lambda: pl.from_arrow(arrow()).to_dict(),
    "dict of Arrow": lambda: dict(zip(NAMES, unevenly_chunked().columns, strict=True)),
    "records": lambda: frame().to_records(index=False),
}


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_gives_the_answers_of_its_matrix(kind):
    np.testing.assert_array_equal(FOREST.predict(TABLES[kind]()), EXPECTED, strict=True)


def test_one_request_is_one_row():
    for row, request in enumerate(arrow().to_pylist()[:20]):
        assert FOREST.predict(request).tolist() == [EXPECTED[row].tolist()]
    assert FOREST.predict(dict(zip(NAMES, X[0], strict=True))).tolist() == EXPECTED[:1].tolist()
    assert FOREST.predict(frame().iloc[0]).tolist() == EXPECTED[:1].tolist()


@pytest.mark.parametrize(
    "kind",
    [
        pa.bool_(),
        pa.int8(),
        pa.int64(),
        pa.uint16(),
        pa.uint64(),
        pa.float16(),
        pa.decimal128(9, 2),
    ],
    ids=str,
)
def test_every_type_of_number_is_read_with_its_nulls(kind):
    x = np.abs(X).round().clip(0, 1 if kind == pa.bool_() else 100)
    table = arrow(x).cast(pa.schema([(name, kind) for name in NAMES]))[11:]
    expected = FOREST.predict(x[11:])
    assert len(np.unique(expected)) > 3
    for each in (table, table.to_pydict(), table.to_pandas().convert_dtypes()):
        np.testing.assert_array_equal(FOREST.predict(each), expected)


def test_a_decimal_is_its_nearest_float():
    decimals = [Decimal(f"{value:.6f}") for value in np.nan_to_num(X[:, 0]).clip(-1e6, 1e6)]
    x = np.column_stack([list(map(float, decimals)), X[:, 1:]])
    table = arrow().set_column(0, "x0", pa.array(decimals))
    np.testing.assert_array_equal(FOREST.predict(table), FOREST.predict(x))


@pytest.mark.parametrize("make", [frame, arrow, lambda x: pl.from_arrow(arrow(x))])
def test_no_rows_give_no_answers_and_many_are_not_copied(make):
    assert FOREST.predict(make(X[:0])).shape == (0, 1)
    table = make(x := np.tile(X, (50, 1)))
    tracemalloc.start()
    scores = FOREST.predict(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < scores.nbytes + x.nbytes / 2


def test_arrows_memory_is_given_back():
    before = pa.total_allocated_bytes()
    FOREST.predict(unevenly_chunked())
    with pytest.raises(ortboost.OrtboostError):
        FOREST.predict(unevenly_chunked().drop_columns("x0"))
    assert pa.total_allocated_bytes() == before


@pytest.mark.parametrize("chunk_rows", [100, 20_000])
def test_threads_share_out_small_chunks_and_large_ones(chunk_rows):
    copies = 45_000 // len(X)
    table = pa.Table.from_batches(arrow(np.tile(X, (copies, 1))).to_batches(chunk_rows))
    found = ortboost.Forest(XGB.model, threads=3).predict(table)
    np.testing.assert_array_equal(found, np.tile(EXPECTED, (copies, 1)))


def test_other_threads_run_while_the_trees_do():
    table, is_inside, seen = frame(np.tile(X, (2000, 1))), [False], []
    done = threading.Event()

    def watch():
        while not done.wait(1e-4):
            seen.append(is_inside[0])

    interval = sys.getswitchinterval()
    sys.setswitchinterval(60)  # Now only a released GIL lets the other thread in.
    watcher = threading.Thread(target=watch)
    try:
        watcher.start()
        is_inside[0] = True
        for _ in range(50):
            if not any(seen):
                FOREST.predict(table)
        is_inside[0] = False
    finally:
        sys.setswitchinterval(interval)
        done.set()
        watcher.join()
    assert any(seen)


def test_pandas_is_read_without_its_private_method(monkeypatch):
    table = frame().astype({"x0": "Float32"})
    monkeypatch.setattr(pd.DataFrame, "_get_column_array", None)
    np.testing.assert_array_equal(FOREST.predict(table), EXPECTED)


def broken_stream():
    def batches():
        yield from arrow().to_batches()
        raise OSError("the disk is gone")

    return pa.RecordBatchReader.from_batches(arrow().schema, batches())


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (lambda: frame().assign(extra=1), "stores no names to find them by, but the data has"),
        (lambda: frame().assign(x0="a"), "column 0 holds text, but the model takes numbers"),
        (lambda: frame().assign(x0=pd.Timestamp(0)), "0 holds values of the type datetime64"),
        (lambda: frame().assign(x0=1j), "column 0 holds values of the type complex128"),
        (lambda: arrow().set_column(0, "x0", [[date.min] * len(X)]), "holds dates or times"),
        (lambda: dict.fromkeys(NAMES, date.min), "values of the type datetime.date"),
        (lambda: dict.fromkeys(NAMES, (1, 2)) | {"x1": [1]}, "different lengths, such as 2 and 1"),
        (lambda: dict.fromkeys(NAMES, (1, 2)) | {"x1": 1}, "and also the single value 1"),
        (lambda: dict.fromkeys(NAMES, X), "a column must be a vector, but one has 2 axes"),
        (broken_stream, "the Arrow stream failed: .*the disk is gone"),
    ],
)
def test_a_table_that_does_not_fit_names_the_cause(table, message):
    with pytest.raises(ortboost.OrtboostError, match=message):
        FOREST.predict(table())
