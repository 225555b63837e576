"""An engine's own process, seen from outside."""

import os
import subprocess
import tempfile
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, Self

import psutil

MEMORY_CAP_GIB = 8


class EngineError(Exception):
    """Why an engine has no result, in one line."""


class OutOfTimeError(EngineError):
    pass


class EngineProcess:
    """Runs the methods of a module's `Worker` under a memory cap and a limit on processor time."""

    def __init__(
        self,
        python: Path,
        threads: int,
        cpu_limit: int = 240,
        worker: str = "benchmarks.peers.worker",
    ) -> None:
        self._cpu_limit = cpu_limit
        self._connection, far_end = Pipe()
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._scratch = tempfile.TemporaryDirectory()  # A compiler that is killed leaves files.
        limits = {"OMP_NUM_THREADS": str(threads), "OPENBLAS_NUM_THREADS": "1"}
        arguments = [far_end.fileno(), threads, MEMORY_CAP_GIB << 30]
        self._process = psutil.Popen(
            [python, "-m", worker, *map(str, arguments)],
            cwd=Path(__file__).parents[2],
            env=os.environ | limits | {"TMPDIR": self._scratch.name},
            pass_fds=[far_end.fileno()],
            stdout=self._log,
            stderr=subprocess.STDOUT,
        )
        far_end.close()

    def call(self, method: str, *arguments: Any) -> Any:
        """Run one method. Between calls the process is stopped, since idle thread pools spin."""
        self._process.resume()
        self._connection.send((method, arguments))
        while not self._connection.poll(timeout=2):
            if self.cpu_seconds() > self._cpu_limit:
                raise OutOfTimeError(f"not done after {self._cpu_limit} s of processor time")
        try:
            result, failure = self._connection.recv()
        except (EOFError, ConnectionResetError):
            status = self._process.wait()
            self._log.seek(0)
            last_words = self._log.read().strip().rpartition("\n")[2]
            raise EngineError(f"exited with status {status}: {last_words}".strip(": ")) from None
        self._process.suspend()
        if failure:
            raise EngineError(failure)
        return result

    def cpu_seconds(self) -> float:
        """The time used so far, the compilers' included."""
        total = 0.0
        for process in self._family():
            with suppress(psutil.NoSuchProcess):
                times = process.cpu_times()
                total += times.user + times.system + times.children_user + times.children_system
        return total

    def _family(self) -> list[psutil.Process]:
        with suppress(psutil.NoSuchProcess):
            return [self._process, *self._process.children(recursive=True)]
        return []

    def __enter__(self) -> Self:
        return self

    def stop(self) -> None:
        for process in self._family():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.wait()

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._connection.close()
        self._log.close()
        self._scratch.cleanup()
