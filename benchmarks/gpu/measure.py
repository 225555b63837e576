"""Usage: python -m benchmarks.gpu.measure STEP RESULTS WORKLOADS

Takes the measurements of one of the runner's steps, and skips those that RESULTS already has.
"""

import sys
import traceback
from pathlib import Path

from benchmarks.gpu import forests, operators
from benchmarks.gpu.items import Unavailable
from benchmarks.gpu.results import FAILED, PASSED, SKIPPED, START_AGAIN, Results


def main(step: str, results_path: str, workloads: str) -> int:
    results = Results(Path(results_path))
    items = {
        "forests": lambda: forests.on_the_device(Path(workloads)),
        "latency": lambda: forests.on_the_provider(Path(workloads)),
        "operators": operators.against_the_floor,
        "torch": operators.against_torch,
    }[step]()
    for item, measure in items:
        if results.find(step, item):
            continue
        try:
            results.add(step, item, PASSED, **measure())
        except Unavailable as reason:
            results.add(step, item, SKIPPED, reason=str(reason))
        except Exception as error:
            traceback.print_exc()
            results.add(step, item, FAILED, error=" ".join(repr(error).split())[:300])
            # A wrong answer leaves the GPU usable. After a fault, only a new process can use it.
            if not isinstance(error, AssertionError):
                return START_AGAIN
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) == 4 else __doc__)
