"""Checks and times ortboost on this machine's GPU, from an unpacked bundle, with no network.

It writes results.jsonl and log.txt as it goes, and goes on after a failure. Whatever the results
file already shows as passed or skipped is not run again.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.gpu.results import (
    FAILED,
    PASSED,
    SKIPPED,
    START_AGAIN,
    UNFINISHED,
    WHOLE_STEP,
    Results,
    describe,
)

BUNDLE = Path(__file__).resolve().parents[2]
PYTEST = [sys.executable, "-m", "pytest", "-q", "-ra", "--tb=short", "-p", "no:cacheprovider"]
CPP_TEST = str(BUNDLE / "bin" / "cuda_test")
SANITIZER = ["compute-sanitizer", "--error-exitcode", "1", "--tool"]


@dataclass(frozen=True)
class Step:
    seconds: int  # After which it is stopped, so that a hang cannot take the other steps' time.
    command: list[str] | None = None  # None for a step of measure.py.
    needs_provider: bool = False


# The most wanted results come first.
STEPS = {
    "forests": Step(120),
    "c++": Step(120, [CPP_TEST]),
    "python": Step(180, [*PYTEST, "tests/gpu", "-k", "not provider"]),
    "provider": Step(180, [*PYTEST, "tests/gpu", "-k", "provider"], needs_provider=True),
    "latency": Step(90, needs_provider=True),
    "operators": Step(420),
    "memcheck": Step(180, [*SANITIZER, "memcheck", CPP_TEST]),
    "racecheck": Step(
        180,
        [*SANITIZER, "racecheck", CPP_TEST, "--test-case=MulSoft*,Rotary*,scatters*,trees that*"],
    ),
    "torch": Step(540),
}


def environment(step: Step, emulate: bool) -> dict[str, str]:
    site = BUNDLE / ("emulation" if emulate else "card")
    modules = [BUNDLE / "provider"] * step.needs_provider + [site, BUNDLE, BUNDLE / "tests"]
    # NVIDIA's libraries may come from its wheels, as they do with PyTorch, or from the toolkit.
    wheels = [found for folder in sys.path for found in Path(folder).glob("nvidia/*/lib")]
    libraries = [site / "ortboost", site / "lib", *wheels, Path("/usr/local/cuda/lib64")]
    variables = dict(os.environ, PYTHONUNBUFFERED="1")
    for name, folders in ("PYTHONPATH", modules), ("LD_LIBRARY_PATH", libraries):
        variables[name] = os.pathsep.join(filter(None, [*map(str, folders), variables.get(name)]))
    return variables


def run_command(
    command: list[str], variables: dict[str, str], log: Path, seconds: float
) -> int | None:
    """Return the exit status, or None if the time ran out."""
    with log.open("a") as file:
        print(f"\n$ {' '.join(command)}", file=file, flush=True)
        process = subprocess.Popen(
            command, cwd=BUNDLE, env=variables, stdout=file, stderr=file, process_group=0
        )
    try:
        return process.wait(seconds)
    except subprocess.TimeoutExpired:
        return None
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def run_step(name: str, results: Results, emulate: bool, seconds: float) -> None:
    step, log, start = STEPS[name], results.path.with_name("log.txt"), time.monotonic()
    measure = [sys.executable, "-m", "benchmarks.gpu.measure", name, str(results.path), "workloads"]
    command = step.command or measure
    if command[0] == SANITIZER[0] and (emulate or not shutil.which(SANITIZER[0])):
        return results.add(
            name, WHOLE_STEP, SKIPPED, reason="it needs a card and compute-sanitizer"
        )
    status: int | None = START_AGAIN
    while status == START_AGAIN:
        left = min(step.seconds, seconds) - (time.monotonic() - start)
        status = run_command(command, environment(step, emulate), log, left)
    of_items = {record["status"] for record in results.read() if record["step"] == name}
    if status is None:
        outcome = UNFINISHED
    elif status or FAILED in of_items:
        outcome = FAILED
    else:
        outcome = SKIPPED if of_items == {SKIPPED} else PASSED
    figures: dict[str, object] = {"seconds": round(time.monotonic() - start)}
    if step.command or status:
        figures["last_line"] = log.read_text(errors="replace").splitlines()[-1][:200]
    return results.add(name, WHOLE_STEP, outcome, **figures)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the folder for the two files")
    parser.add_argument("steps", nargs="*", help=f"any of {', '.join(STEPS)}. The default is all")
    parser.add_argument("--seconds", type=float, default=540, help="stop after this long (540)")
    parser.add_argument("--resume", type=Path, help="an earlier results.jsonl to carry on from")
    parser.add_argument("--emulate", action="store_true", help="rehearse on the emulated GPU")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.steps) - set(STEPS):
        parser.error(
            f"there is no step {', '.join(sorted(unknown))}: choose from {', '.join(STEPS)}"
        )
    if arguments.resume and not arguments.resume.is_file():
        parser.error(f"there is no file {arguments.resume}")
    built_for = (BUNDLE / "python-version").read_text()
    if built_for != "{}.{}".format(*sys.version_info):
        parser.error(f"this bundle is for Python {built_for}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    deadline = time.monotonic() + arguments.seconds
    arguments.out.mkdir(parents=True, exist_ok=True)
    results = Results(arguments.out.resolve() / "results.jsonl")
    results.resume_from(Results(arguments.resume or results.path))
    chosen = arguments.steps or list(STEPS)
    for name in chosen:
        if not results.find(name, WHOLE_STEP) and time.monotonic() < deadline:
            known = len(results.read())
            run_step(name, results, arguments.emulate, deadline - time.monotonic())
            print(*map(describe, results.read()[known:]), sep="\n", flush=True)
    outcomes = {
        name: (results.find(name, WHOLE_STEP) or {}).get("status", UNFINISHED) for name in chosen
    }
    print("\n" + ", ".join(f"{name} {outcome}" for name, outcome in outcomes.items()))
    return 0 if set(outcomes.values()) <= {PASSED, SKIPPED} else 1
