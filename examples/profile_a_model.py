"""Profile the demo model, and plot and draw the trace: python examples/profile_a_model.py FOLDER

It needs `pip install 'ortboost[plot]'` and Graphviz.
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
from matplotlib import pyplot

from ortboost.demo import demo_mlp_model
from ortboost.plot import draw_model
from ortboost.profiling import js_profile_to_dataframe, plot_ort_profile, plot_ort_profile_timeline


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    model = demo_mlp_model("")
    options = onnxruntime.SessionOptions()
    options.enable_profiling = True
    options.profile_file_prefix = str(folder / "trace")
    # Without ONNX Runtime's fusions, the trace has the very nodes of the model.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    for _ in range(100):
        session.run(None, {"x": np.ones((3, 10), np.float32)})
    trace = session.end_profiling()

    print(js_profile_to_dataframe(trace, agg=True, agg_op_name=True))
    events = js_profile_to_dataframe(trace)
    figure, (times, calls, timeline) = pyplot.subplots(1, 3, figsize=(12, 3), layout="constrained")
    plot_ort_profile(events, times, calls, title="100 runs")
    plot_ort_profile_timeline(events, timeline, title="The last run", fontsize=10)
    figure.savefig(folder / "demo-profile.png")
    draw_model(model, folder / "demo-graph.svg", profile=trace)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
