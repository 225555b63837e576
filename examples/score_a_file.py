"""Score a Parquet file batch by batch: python examples/score_a_file.py MODEL ROWS.parquet

`ortboost predict` does this and writes the results. `Scorer` is for sending them elsewhere.
"""

import sys

import pyarrow.parquet as pq

from ortboost.batch import Scorer


def main(model: str, rows: str) -> None:
    scorer = Scorer(model, keep=["id"])
    for batch in pq.ParquetFile(rows).iter_batches():
        for prediction in scorer(batch).to_pylist():
            print(prediction)


if __name__ == "__main__":
    main(*sys.argv[1:])
