"""Three ways to run a tree model faster: python examples/speed_up_a_model.py FOLDER

FOLDER holds what examples/train_example_model.py wrote.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import ortboost


def main(folder: Path) -> None:
    model, rows = folder / "model.onnx", np.load(folder / "rows.npy")

    # In place of onnxruntime.InferenceSession.
    print(ortboost.InferenceSession(model).run(None, {"X": rows[:10]})[0])

    # Rewritten and checked once, for any ONNX Runtime that has the library registered.
    onnx.save(ortboost.optimize(model, rows).model, fast := folder / "model.fast.onnx")
    options = ortboost.register(onnxruntime.SessionOptions())
    print(onnxruntime.InferenceSession(fast, options).run(None, {"X": rows[:10]})[0])

    # With no ONNX Runtime in between.
    print(ortboost.Forest(fast).predict(rows[:10]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
