"""Models for the profiling and drawing tests, and real ONNX Runtime traces of them."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime

AWKWARD_NAMES = [
    'say "hi"',
    "back\\slash",
    "C:\\temp\\new",
    "ends with\\",
    "tab\there",
    "two\nlines",
    '","ts" :1,"x":"',
    "$\\frac{1}{$ costs $5",
    "[bold red]x[/] :smile: \x1b[2J",
    "<b>&amp; &nope; \\N \\G</b>",
    "é",
]

LOOP_PASSES = 3


def chain(names):
    """One node for each name, of types that ONNX Runtime does not fuse."""
    body = "\n".join(f"t{i + 1} = {('Sin', 'Cos')[i % 2]}(t{i})" for i in range(len(names)))
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 18]>
        chain (float[N, 64] t0) => (float[N, 64] t{len(names)}) {{ {body} }}
    """)
    for node, name in zip(model.graph.node, names, strict=True):
        node.name = name
    return model


def control_flow():
    """Unnamed nodes, two subgraphs deep. ONNX Runtime calls three of them `Sin_0`."""
    return onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 18]>
        flow (float[N, 64] x) => (float[N, 64] z) <float floor = {{-1000.0}}> {{
            passes = Constant<value = int64 {{{LOOP_PASSES}}}>()
            a = Sin(x)
            least = ReduceMin<keepdims = 0>(a)
            yes = Greater(least, floor)
            z = Loop(passes, yes, a) <body = body (int64 i, bool go, float[N, 64] s)
                    => (bool again, float[N, 64] t) {{
                u = Sin(s)
                again = Identity(go)
                t = If(yes) <
                    then_branch = taken () => (float[N, 64] p) {{ p = Sin(u) }},
                    else_branch = skipped () => (float[N, 64] q) {{ q = Cos(u) }}>
            }}>
        }}
    """)


def forest(trees=2):
    """Stumps on 64 features, followed by a node that no rewrite touches."""
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 18, "ai.onnx.ml" : 3]>
        forest (float[N, 64] x) => (float[N, 1] y) {
            score = ai.onnx.ml.TreeEnsembleRegressor<n_targets = 1>(x)
            y = Sin(score)
        }
    """)
    attributes = {
        "nodes_treeids": np.repeat(range(trees), 3).tolist(),
        "nodes_nodeids": [0, 1, 2] * trees,
        "nodes_featureids": [5, 0, 0] * trees,
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"] * trees,
        "nodes_values": [0.5, 0.0, 0.0] * trees,
        "nodes_truenodeids": [1, 0, 0] * trees,
        "nodes_falsenodeids": [2, 0, 0] * trees,
        "target_treeids": np.repeat(range(trees), 2).tolist(),
        "target_nodeids": [1, 2] * trees,
        "target_ids": [0, 0] * trees,
        "target_weights": [1.0, 2.0] * trees,
    }
    model.graph.node[0].attribute.extend(onnx.helper.make_attribute(*a) for a in attributes.items())
    return model


def profiling_session(model, folder, **settings):
    options = onnxruntime.SessionOptions()
    options.enable_profiling = True
    options.profile_file_prefix = str(folder / f"trace{len(list(folder.iterdir()))}")
    for name, value in settings.items():
        setattr(options, name, value)
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )


def feeds_for(session):
    [value] = session.get_inputs()
    shape = [size if isinstance(size, int) else 256 for size in value.shape]
    return {value.name: np.ones(shape, np.float32)}


def record(model, folder, runs=4, **settings):
    """Run a model under the profiler and return the trace's path."""
    session = profiling_session(model, folder, **settings)
    for _ in range(runs):
        session.run(None, feeds_for(session))
    return Path(session.end_profiling())


def kernels_by_run(trace):
    """The kernel events of each run, by the standard parser and file order alone."""
    runs = [[]]
    for event in json.loads(trace.read_text()):
        if event["name"] == "model_run":
            runs.append([])
        elif event["name"].endswith("_kernel_time"):
            runs[-1].append(event)
    return runs[:-1]
