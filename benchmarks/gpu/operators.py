"""Each operator against the time that its bytes take to copy, and against torch.compile."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from benchmarks.gpu.cases import Case, Cases
from benchmarks.gpu.device import DeviceArray, is_emulated, stream
from benchmarks.gpu.items import Figures, Items, host_seconds, import_peer, peer_device, repeats


def rows() -> int:
    """On a card, 2^26 elements, which no cache holds."""
    return 32 if is_emulated() else 1 << 16


def _named_cases() -> Iterator[tuple[str, Case]]:
    for dtype in np.float16, np.float32:
        for case in Cases(dtype, rows()):
            yield f"{case.label}, {dtype.__name__}", case


@cache
def _bandwidth() -> float:
    """The bytes that a copy reads and writes in a second."""
    source = DeviceArray.of(np.random.default_rng(0).random(rows() * 2048, np.float32))
    target = DeviceArray(source.shape, source.dtype)
    copy = partial(stream().copy, target.address, source.address, source.nbytes)
    return 2 * source.nbytes / stream().seconds(copy, repeats())


def _against_the_floor(case: Case) -> Figures:
    moved = case.moved_bytes(case.check())
    seconds = stream().seconds(case.call.run, repeats())
    return {"us": seconds * 1e6, "of_floor": moved / _bandwidth() / seconds, "target": case.target}


def against_the_floor() -> Items:
    yield "copy", lambda: {"TB_per_s": _bandwidth() / 1e12}
    for name, case in _named_cases():
        yield name, partial(_against_the_floor, case)


def _torch_seconds(torch: Any, work: Callable[[], object]) -> float:
    if is_emulated():
        return host_seconds(work)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    with torch.cuda.stream(torch.cuda.ExternalStream(stream().address)):
        return stream().median_seconds(graph.replay, repeats())


def _against_torch(torch: Any, case: Case) -> Figures:
    inputs = [torch.from_numpy(x).to(peer_device()) for x in case.inputs]
    torch.compiler.reset()
    compiled = partial(torch.compile(partial(case.formula, torch)), *inputs)
    theirs = compiled()
    for ours, tensor in zip(
        case.call.run(), theirs if isinstance(theirs, tuple) else [theirs], strict=True
    ):
        # PyTorch's scatter rounds each partial sum to float16, so only the whole can be close.
        found = torch.from_numpy(ours.get()).to(tensor.device).double()
        assert (tensor - found).norm() <= 1e-2 * found.norm(), "the answers differ"
    seconds = _torch_seconds(torch, compiled)
    return {"torch_us": seconds * 1e6, "gain": seconds / stream().seconds(case.call.run, repeats())}


def against_torch() -> Items:
    yield "PyTorch", lambda: {"version": import_peer("torch").__version__}
    if find_spec("torch"):
        for name, case in _named_cases():
            yield name, partial(_against_torch, import_peer("torch"), case)
