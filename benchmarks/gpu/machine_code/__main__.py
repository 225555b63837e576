"""Usage: python -m benchmarks.gpu.machine_code LIBRARY [TEXT]

Prints a table of the instructions that each benchmark case issues, for the cases whose label has
TEXT in it. LIBRARY is a libortboost.so from nvcc. This runs on the emulation of the same sources,
which supplies each launch and its memory: `make gpu-instructions` sets that up.
"""

import ctypes
import sys
from pathlib import Path

import numpy as np

from benchmarks.gpu.cases import Case, Cases
from benchmarks.gpu.device import DeviceArray, stream, watching_launches
from benchmarks.gpu.machine_code.listing import Kernel, demangle, read_kernels
from benchmarks.gpu.machine_code.tracing import WARP, Trace, trace

# An H100 has 132 multiprocessors, each of which issues four warp instructions in a cycle.
ISSUE_SLOTS_PER_SECOND, BYTES_PER_SECOND = 132 * 4 * 1.98e9, 3e12
ROWS = 1024


def trace_launches(case: Case, kernels: dict[str, Kernel]) -> list[Trace]:
    traces, failures = [], []

    def watch(name: bytes, blocks: int, threads: int, body: int, size: int) -> None:
        try:
            kernel = kernels[demangle(name.decode())[0]]
            traces.append(trace(kernel, blocks, threads, ctypes.string_at(body, size)))
        except Exception as error:  # It cannot pass through the C++ that called.
            failures.append(error)

    with watching_launches(watch):
        case.call.run()
        stream().wait()
    if failures:
        raise failures[0]
    return traces


def require_written_once(output: DeviceArray, traces: list[Trace]) -> None:
    """A trace that had gone astray would not store to exactly the output's bytes."""
    writes = np.zeros(output.nbytes, np.int64)
    for addresses, size in (store for launch in traces for store in launch.stores):
        offsets = addresses.astype(np.int64) - output.address
        inside = offsets[(offsets >= 0) & (offsets < output.nbytes)]
        np.add.at(writes, (inside[:, None] + np.arange(size)).ravel(), 1)
    assert (writes == 1).all(), "the machine code does not write each byte of the output once"


def measure(case: Case, kernels: dict[str, Kernel]) -> tuple[float, float, int]:
    """Return the instructions per element, their share of the slots, and the bytes in flight."""
    outputs = case.check()
    traces = trace_launches(case, kernels)
    for output in outputs:
        require_written_once(output, traces)
    issued = sum(launch.issued for launch in traces)
    seconds = case.moved_bytes(outputs) / BYTES_PER_SECOND
    per_element = issued * WARP / np.prod(outputs[0].shape)
    return per_element, issued / seconds / ISSUE_SLOTS_PER_SECOND, traces[-1].in_flight


def main(library: str, text: str = "") -> None:
    kernels = read_kernels(Path(library))
    print(
        "| Case | float32 | Slots | float16 | Slots | Bytes in flight |\n|---|--:|--:|--:|--:|--:|"
    )
    for cases in zip(Cases(np.float32, ROWS), Cases(np.float16, ROWS), strict=True):
        if text in cases[0].label:
            results = [measure(case, kernels) for case in cases]
            cells = [f"{count:.1f} | {100 * share:.0f} %" for count, share, _ in results]
            in_flight = " / ".join(str(result[2]) for result in results)
            print(f"| {cases[0].label} | {' | '.join(cells)} | {in_flight} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
