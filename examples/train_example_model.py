"""Train the example models: python examples/train_example_model.py FOLDER

Both classify the handwritten digits that ship with scikit-learn (E. Alpaydin and C. Kaynak, UCI
Machine Learning Repository). model.txt is LightGBM's own file, and model.onnx is an export of
scikit-learn's gradient boosting.
"""

import sys
from pathlib import Path

import numpy as np
from lightgbm import LGBMClassifier
from skl2onnx import to_onnx
from sklearn.datasets import load_digits
from sklearn.ensemble import GradientBoostingClassifier


def main(folder: Path) -> None:
    x, y = load_digits(return_X_y=True)
    x = x.astype(np.float32)
    classifier = GradientBoostingClassifier(
        n_estimators=50, max_depth=5, max_features="sqrt", random_state=0
    ).fit(x, y)
    model = to_onnx(classifier, x[:1], options={"zipmap": False}, target_opset=17)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    booster = LGBMClassifier(n_estimators=50, n_jobs=1, verbose=-1).fit(x, y).booster_
    booster.save_model(folder / "model.txt")
    np.save(folder / "rows.npy", x)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
