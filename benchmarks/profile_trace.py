"""Time `ortboost profile` on a 200 MB trace against `json.load`, and measure peak memory.

    python benchmarks/profile_trace.py [--copies 10]

The installed ONNX Runtime writes the trace. Each program runs in a process of its own, so
`ortboost profile` pays for its imports and its progress bar; of `json.load`, only the call is
timed. `--copies` adds a trace that many times as long, to show how the cost grows.
"""

import argparse
import json
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

TRACE_BYTES = 200_000_000
NODES = 300
MAX_RATIO = 2
MAX_MEGABYTES = 500

LOAD_JSON = """
import json, sys, time
start = time.perf_counter()
events = json.load(open(sys.argv[1]))
seconds = time.perf_counter() - start
total = sum(e["dur"] for e in events if e["name"].endswith("_kernel_time"))
print(json.dumps({"seconds": seconds, "kernel_microseconds": total}))
"""


class Outcome(NamedTuple):
    seconds: float
    megabytes: float
    kernel_microseconds: int
    processor_seconds: float


def record_trace(folder: Path) -> Path:
    """Profile a chain of small nodes, named as in a transformer, until the trace is big enough."""
    import numpy as np
    import onnx.parser
    import onnxruntime

    body = "\n".join(f"t{i + 1} = {('Sin', 'Cos')[i % 2]}(t{i})" for i in range(NODES))
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 18]>
        chain (float[8, 64] t0) => (float[8, 64] t{NODES}) {{ {body} }}
    """)
    for i, node in enumerate(model.graph.node):
        node.name = f"/encoder/layer.{i}/attention/self/{node.op_type}"

    def record(runs: int) -> Path:
        options = onnxruntime.SessionOptions()
        options.enable_profiling = True
        options.intra_op_num_threads = 1
        options.profile_file_prefix = str(folder / f"runs{runs}")
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        for _ in range(runs):
            session.run(None, {"t0": np.ones((8, 64), np.float32)})
        return Path(session.end_profiling())

    return record(math.ceil(TRACE_BYTES / record(10).stat().st_size * 10))


def lengthen(trace: Path, copies: int) -> Path:
    """Repeat a trace's events, a day later each time: the profiler stops at a million events."""
    longer = trace.with_name("longer.json")
    pieces = re.split(r'(?<="ts" :)(\d+)', trace.read_text().strip("[]\n"))
    stamps = [int(stamp) for stamp in pieces[1::2]]
    with longer.open("w") as file:
        for copy in range(copies):
            pieces[1::2] = [str(stamp + copy * 86_400_000_000) for stamp in stamps]
            file.write(",\n" if copy else "[\n")
            file.writelines(pieces)
        file.write("\n]\n")
    return longer


def run(*arguments: object) -> tuple[Outcome, dict]:
    """The cost and the JSON output of a Python process that believes in a terminal."""
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"FORCE_COLOR": "1", "TERM": "xterm"},
    ) as process:
        output = process.stdout.read()
        _, _, usage = os.wait4(process.pid, 0)
    seconds, megabytes = time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6
    return Outcome(seconds, megabytes, 0, usage.ru_utime + usage.ru_stime), json.loads(output)


def load_json(trace: Path) -> Outcome:
    outcome, result = run("-c", LOAD_JSON, trace)
    return outcome._replace(**result)


def profile(trace: Path) -> Outcome:
    outcome, report = run("-m", "ortboost", "profile", trace, "--warmup=0", "--json")
    return outcome._replace(kernel_microseconds=round(report["node_time_us"] * report["runs"]))


def show(name: str, trace: Path, outcomes: list[Outcome]) -> float:
    times = [outcome.seconds for outcome in outcomes]
    median = statistics.median(times)
    print(
        f"{name:17}{trace.stat().st_size / 1e6:6.0f} MB trace{median:7.2f} s "
        f"({min(times):.2f} to {max(times):.2f}){max(o.megabytes for o in outcomes):6.0f} MB peak"
    )
    return median


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--copies", type=int, default=0)
    arguments = parser.parse_args()

    # A child's peak memory starts at its parent's, so a worker does whatever takes memory here.
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as worker:
        trace = worker.submit(record_trace, Path(folder)).result()
        rounds = [(load_json(trace), profile(trace)) for _ in range(arguments.rounds)]
        theirs, ours = map(list, zip(*rounds, strict=True))
        total = theirs[0].kernel_microseconds
        if any(outcome.kernel_microseconds != total for outcome in ours):
            sys.exit("the totals differ")
        baseline = show("json.load", trace, theirs)
        ratio = show("ortboost profile", trace, ours) / baseline
        if arguments.copies:
            longer = worker.submit(lengthen, trace, arguments.copies).result()
            outcome = profile(longer)
            if outcome.kernel_microseconds != total * arguments.copies:
                sys.exit("the totals differ on the longer trace")
            show("ortboost profile", longer, [outcome])
            growth = outcome.processor_seconds / statistics.median(
                o.processor_seconds for o in ours
            )
            print(f"{arguments.copies} times the events take {growth:.1f} times the processor time")
    print(f"ratio to json.load: {ratio:.2f}")
    if ratio > MAX_RATIO or max(outcome.megabytes for outcome in ours) > MAX_MEGABYTES:
        sys.exit(f"missed the target of {MAX_RATIO} times json.load in {MAX_MEGABYTES} MB")


if __name__ == "__main__":
    main()
