"""Time three networks from Hugging Face, fused and on stock ONNX Runtime.

    python benchmarks/networks.py [minilm] [piper] [kokoro] [--threads 2] [--seconds 60]

It downloads 480 MB on first use, and fails if the answers differ. Both sides have ONNX Runtime's
own optimisations on.
"""

import argparse
import json
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

import ortboost
from ortboost._onnx.model_files import load_model
from ortboost._onnx.runtime import Feeds, Runner
from ortboost._verify.comparison import compare
from ortboost._verify.measure import POOL_SPIN_SECONDS, time_in_turns

# "The train leaves at seven."
PHONEMES = "ðə tɹˈeɪn lˈiːvz æt sˈɛvən."  # noqa: RUF001
TOLERANCE = 1e-4


def minilm() -> tuple[str, Feeds]:
    """Eight sentences of 128 tokens."""
    tokens = np.random.default_rng(0).integers(1000, 30000, (8, 128))
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), {
        "input_ids": tokens,
        "attention_mask": np.ones_like(tokens),
        "token_type_ids": np.zeros_like(tokens),
    }


def piper() -> tuple[str, Feeds]:
    """The sentence three times. The noise is drawn but scaled to zero, so that runs compare."""
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    download = partial(hf_hub_download, "rhasspy/piper-voices")
    ids = json.loads(Path(download(f"{voice}.json")).read_bytes())["phoneme_id_map"]
    padded = "_".join(f"^{' '.join([PHONEMES] * 3)}$")
    tokens = [token for phoneme in padded for token in ids[phoneme]]
    return download(voice), {
        "input": np.array([tokens]),
        "input_lengths": np.array([len(tokens)]),
        "scales": np.array([0, 1, 0], np.float32),
    }


def kokoro() -> tuple[str, Feeds]:
    """The sentence once, with zeros in the place of a voice."""
    download = partial(hf_hub_download, "onnx-community/Kokoro-82M-v1.0-ONNX")
    ids = json.loads(Path(download("tokenizer.json")).read_bytes())["model"]["vocab"]
    return download("onnx/model.onnx"), {
        "input_ids": np.array([[0, *(ids[phoneme] for phoneme in PHONEMES), 0]]),
        "style": np.zeros((1, 256), np.float32),
        "speed": np.ones(1, np.float32),
    }


NETWORKS: dict[str, Callable[[], tuple[str, Feeds]]] = {
    "minilm": minilm,
    "piper": piper,
    "kokoro": kokoro,
}


def measure(name: str, threads: int, seconds: float) -> str:
    path, feeds = NETWORKS[name]()
    original, fused = load_model(path), ortboost.rewrite(path, fuse=True)
    stock, ours = (Runner(model, name, threads) for model in (original, fused))
    expected = stock.outputs(feeds)
    difference = compare(expected, ours.outputs(feeds), share=TOLERANCE)
    if difference.rows:
        raise SystemExit(f"{name}: the answers differ by {difference.largest:.2g}")
    peak = max(np.abs(output).max() for output in expected.values())

    calls = [partial(runner.session.run, None) for runner in (stock, ours)]
    before, after = time_in_turns(calls, [feeds], seconds, POOL_SPIN_SECONDS * (threads > 1))
    ratios = [a / b for a, b in zip(before.turns, after.turns, strict=True)]
    low, gain, high = statistics.quantiles(ratios, method="inclusive")
    cells = (
        name,
        threads,
        sum(node.domain == "ai.ortboost" for node in fused.graph.node),
        f"{difference.largest / peak:.1g}",
        f"{before.seconds * 1e3:,.0f}",
        f"{after.seconds * 1e3:,.0f}",
        f"{gain:.2f}x ({low:.2f} to {high:.2f})",
        len(ratios),
    )
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("networks", nargs="*", help=f"of {', '.join(NETWORKS)}; by default all")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=60, help="of timing for each network")
    arguments = parser.parse_args()
    if unknown := set(arguments.networks) - set(NETWORKS):
        parser.error(f"unknown network {min(unknown)!r}")
    print(f"ONNX Runtime {onnxruntime.__version__}, ortboost {ortboost.__version__}\n")
    print("| Network | Threads | Fused nodes | Difference | Stock, ms | Fused, ms | Gain | Pairs |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for name in arguments.networks or NETWORKS:
        print(measure(name, arguments.threads, arguments.seconds), flush=True)


if __name__ == "__main__":
    main()
