"""Which finished parts a resumed job keeps. Its workers are stood in for by this process."""

import json
import os
from contextlib import nullcontext
from pathlib import Path

import onnx
import pyarrow.parquet as pq
import pytest
from tables import echo, parse, write

from ortboost import OrtboostError
from ortboost._jobs import ray_engine


@pytest.fixture(autouse=True)
def stopped_job(command, monkeypatch):
    """A job that scored rows/1, and then stopped at a bad cell in rows/2, which is now mended."""

    def score_here(job, pieces, *_):
        for piece in pieces:
            if fault := ray_engine._score(job, piece, os.cpu_count()):
                raise OrtboostError(fault)
            yield piece

    monkeypatch.setattr(ray_engine, "connected", lambda *_: nullcontext())
    monkeypatch.setattr(ray_engine, "share_cores", lambda *_: (1, 1))
    monkeypatch.setattr(ray_engine, "_score_on_workers", score_here)
    onnx.save(echo("float[N, 1]"), "model.onnx")
    write("rows/1", {"a": [1], "b": [5]})
    write("rows/2", {"a": ["x"], "b": [6]})
    with pytest.raises(ValueError, match=r"1 finished part is in .*: add --resume"):
        command("predict", "model.onnx", "rows", "-oout", "--engine=ray", "--columns=a")
    write("rows/2", {"a": [2], "b": [6]})


def cut_the_part_short():
    (part,) = Path().glob(".out*/*.parquet")
    part.write_bytes(part.read_bytes()[:-9])


NEGATION = parse("g (float[N, 1] x) => (float[N, 1] y) { y = Neg(x) }")
CHANGES = {
    "nothing": (lambda: None, "--resume --columns=a", 1, [1, 2]),
    "no --resume": (lambda: None, "--columns=a", 0, [1, 2]),
    "the options": (lambda: None, "--resume --columns=b", 0, [5, 6]),
    "the model": (lambda: onnx.save(NEGATION, "model.onnx"), "--resume --columns=a", 0, [-1, -2]),
    "the file": (lambda: write("rows/1", {"a": [3]}), "--resume --columns=a", 0, [3, 2]),
    "a new file": (lambda: write("rows/0", {"a": [0]}), "--resume --columns=a", 1, [0, 1, 2]),
    "the part": (cut_the_part_short, "--resume --columns=a", 0, [1, 2]),
}


@pytest.mark.parametrize("what", CHANGES)
def test_a_part_is_kept_only_if_it_would_be_written_again(command, what):
    change, options, resumed_rows, scores = CHANGES[what]
    change()
    arguments = ["predict", "model.onnx", "rows", "-oout", "--engine=ray", "--json"]
    assert json.loads(command(*arguments, *options.split()))["resumed_rows"] == resumed_rows
    assert pq.read_table("out")["y"].to_pylist() == scores
    assert sorted(path.name for path in Path().iterdir()) == ["model.onnx", "out", "rows"]
