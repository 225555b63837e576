"""The results file. It has a line of JSON for each item, written as soon as the item is done."""

import json
from pathlib import Path
from typing import Any

PASSED, FAILED, SKIPPED, UNFINISHED = "passed", "FAILED", "skipped", "unfinished"
WHOLE_STEP = "(the step)"
# The exit status of a step that has more to do, but needs a new process for it.
START_AGAIN = 75


class Results:
    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self) -> list[dict[str, Any]]:
        lines = self.path.read_text().splitlines(keepends=True) if self.path.exists() else []
        # A process that was stopped may have left half a line.
        return [json.loads(line) for line in lines if line.endswith("\n")]

    def find(self, step: str, item: str) -> dict[str, Any] | None:
        return next((r for r in self.read() if (r["step"], r["item"]) == (step, item)), None)

    def add(self, step: str, item: str, status: str, **figures: Any) -> None:
        record = {"step": step, "item": item, "status": status, **figures}
        with self.path.open("a") as file:
            file.write(json.dumps(record) + "\n")

    def resume_from(self, earlier: "Results") -> None:
        """Start with what passed or was skipped there. All else is tried again."""
        kept = [record for record in earlier.read() if record["status"] in (PASSED, SKIPPED)]
        self.path.write_text("".join(json.dumps(record) + "\n" for record in kept))


def describe(record: dict[str, Any]) -> str:
    step, item, status, *figures = record.items()
    shown = (
        f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in figures
    )
    return f"{step[1]}: {item[1]}: {'; '.join([status[1], *shown])}"
