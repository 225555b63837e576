import pyarrow.parquet as pq
import pytest


@pytest.fixture
def scores(command):
    """Run `predict` with model.onnx, and return the columns that it writes."""

    def run(data, *options):
        command("predict", "model.onnx", data, "-o", "out.parquet", *options)
        return pq.read_table("out.parquet").to_pydict()

    return run
