"""Time importing ortboost and opening a rewritten file, against plain ONNX Runtime.

    python benchmarks/start_up.py MODEL.onnx ... [--rounds 9]

Each time is taken in a new process, from before the first import until the session is open. The
three ways take turns. Plain ONNX Runtime opens the rewritten file by registering our library.
"""

import argparse
import statistics
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx

import ortboost

MOST_RATIO = 1.3

TIMED = "import sys, time; start = time.perf_counter(); {}; print(time.perf_counter() - start)"
STOCK = "import onnxruntime; onnxruntime.InferenceSession(sys.argv[1])"
PLAIN = (
    "import onnxruntime; options = onnxruntime.SessionOptions(); "
    "options.register_custom_ops_library(sys.argv[2]); "
    "onnxruntime.InferenceSession(sys.argv[1], options)"
)
OURS = "import ortboost; ortboost.InferenceSession(sys.argv[1])"


def seconds(code: str, model: Path) -> float:
    command = [sys.executable, "-c", TIMED.format(code), model, ortboost.library_path()]
    return float(subprocess.check_output(command))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    print("| Model | ONNX Runtime, original | ONNX Runtime, rewritten | ortboost | Ratio |")
    print("|---|--:|--:|--:|--:|")
    with TemporaryDirectory() as scratch:
        for model in arguments.models:
            onnx.save(ortboost.rewrite(model), rewritten := Path(scratch, "fast.onnx"))
            ways = (STOCK, model), (PLAIN, rewritten), (OURS, rewritten)
            rounds = [[seconds(*way) for way in ways] for _ in range(arguments.rounds)]
            cells = [f"{1000 * statistics.median(t):.0f} ms" for t in zip(*rounds, strict=True)]
            ratio = statistics.median(ours / plain for _, plain, ours in rounds)
            verdict = " Misses the target" * (ratio > MOST_RATIO)
            print(f"| `{model.stem}` | {' | '.join(cells)} | {ratio:.2f} |{verdict}", flush=True)


if __name__ == "__main__":
    main()
