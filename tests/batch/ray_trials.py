"""What test_ray.py runs in a network namespace. All trials share one Ray, which is slow to start.

It works in the current folder, and writes what it saw to seen.json.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

import psutil
from typer.testing import CliRunner

from ortboost._cli import app
from ortboost._jobs import ray_engine

PREDICT = ["predict", "model.onnx", "--keep=id", "--engine=ray", "--json"]
LOG = Path("attempts").absolute()


def dying(first_row, deaths):
    """Return a task that logs its attempts, and is killed while it writes one piece's part."""
    score = ray_engine._score

    def task(job, piece, threads):
        with LOG.open("a") as log:
            print(piece.source.file.first_row, file=log)
        attempts = LOG.read_text().split().count(str(first_row))
        if piece.source.file.first_row == first_row and attempts <= deaths:
            job.write(piece.part, (os.kill(os.getpid(), signal.SIGKILL) for _ in "1"))
        return score(job, piece, threads)

    return task


def predict(*arguments, dies_on=-1, deaths=0):
    """Run the command in this process. Return its report or error, and the pieces that it tried."""
    LOG.write_text("")
    score, ray_engine._score = ray_engine._score, dying(dies_on, deaths)
    result = CliRunner().invoke(app, [*PREDICT, *arguments])
    ray_engine._score = score
    # This Ray outlives the command, and a thread of its own may print late of a worker's death.
    report = re.search(r"^\{$.*^\}$", result.stdout, re.MULTILINE | re.DOTALL)
    return {
        "report": report and json.loads(report[0]),
        "error": result.exception and str(result.exception),
        "attempts": sorted(map(int, LOG.read_text().split())),
        "folder": sorted(path.name for path in Path().iterdir()),
    }


def trials():
    import ray

    yield "killed once", predict("rows", "-o", "once", dies_on=300, deaths=1)
    always = ["rows", "-o", "always"]
    yield "killed always", predict(*always, "--workers=1", dies_on=600, deaths=99)
    yield "resumed", predict(*always, "--resume")

    yield "bad cell", predict("bad", "-o", "mended", "--workers=1")
    shutil.copy("good.parquet", "bad/2")
    yield "mended", predict("bad", "-o", "mended", "--resume")

    explain = ["explained.json", "explained.parquet", "-oreasons", "--explain=2", "--engine=ray"]
    yield "explained", CliRunner().invoke(app, ["predict", *explain]).exit_code

    address = ray.get_runtime_context().gcs_address
    command = [sys.executable, "-m", "ortboost", *PREDICT, "rows", "-ojoined", "--address", address]
    yield "joined", json.loads(subprocess.check_output(command))
    exec(Path("recipe.py").read_text(), {})

    programs = psutil.Process().children(recursive=True)
    yield "programs", [" ".join(program.cmdline()) for program in programs if program.is_running()]
    yield "listening", [c.laddr.ip for c in psutil.net_connections() if not c.raddr]


if __name__ == "__main__":
    with ray_engine.connected(None, cores=2):
        ray_engine.connected = lambda *_: redirect_stdout(sys.stderr)
        Path("seen.json").write_text(json.dumps(dict(trials())))
