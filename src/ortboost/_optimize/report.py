"""What `optimize` found, as text and as JSON."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from enum import StrEnum

import onnxruntime
from onnx import ModelProto

from ortboost._passes.decisions import Decision, Outcome
from ortboost._passes.trees.replace import TreeDecision
from ortboost._units import format_quantity
from ortboost._verify.comparison import Difference

_LISTED_NODES = 3
_FEW_LEAVES = 0.5


class Status(StrEnum):
    OPTIMIZED = "optimized"
    NOTHING_TO_GAIN = "nothing to gain"
    ANSWERS_DIFFER = "answers differ"


@dataclass(frozen=True)
class Check:
    rows: int
    difference: Difference
    rows_corrected: int | None
    """The rows for which stock ONNX Runtime answers otherwise, if any node was corrected."""
    drawn: bool = False
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """Those of a network's inputs."""
    seeded: Sequence[str] = ()
    """The random nodes that were given a seed for the check."""
    doubt: str = ""
    """Why the original's answers could not show a fault, such as that they are all NaN."""
    against: str = ""
    """What gave the right answers, for a model with trees."""
    leaves_reached: float | None = None
    """The share of the trees' leaves that some row ends in."""

    @property
    def warning(self) -> str:
        if not self.doubt:
            return ""
        advice = (
            "Check the export, or give real rows with --data"
            if self.drawn
            else "Check the export and the data"
        )
        return f"{self.doubt}, in the original model too, so the check proves little. {advice}."


@dataclass(frozen=True)
class Measurement:
    name: str
    unit: str
    before: float | None
    after: float
    spread: float | None = None

    @property
    def gain(self) -> float | None:
        return None if self.before is None else self.before / self.after


def name_of_batch(rows: int) -> str:
    return {0: "one run", 1: "1 row"}.get(rows, f"{rows:,} rows")


@dataclass(frozen=True, repr=False)
class Report:
    """The result of `optimize`. It prints as a table.

    Attributes:
        model: The rewritten or converted model. An ONNX model stays the original unless the status
            is "optimized".
        status: "optimized", "nothing to gain" or "answers differ".
    """

    model: ModelProto
    status: Status
    decisions: Sequence[Decision]
    check: Check | None = None
    measurements: Sequence[Measurement] = field(default_factory=list)
    stock_cannot_run: str = ""
    has_zipmap: bool = False
    against_expected: Difference | None = None
    advice: Sequence[str] = ()
    has_fixed_batch: bool = False

    def to_json(self) -> str:
        """Return everything in the table as JSON. Times are seconds and sizes are bytes."""
        check = self.check and {
            "rows": self.check.rows,
            "drawn": self.check.drawn,
            "against": self.check.against or None,
            "leaves_reached": self.check.leaves_reached,
            "shapes": self.check.shapes,
            "largest_difference": _finite(self.check.difference.largest),
            "rows_differing": self.check.difference.rows,
            "rows_corrected": self.check.rows_corrected,
            "warning": self.check.warning or None,
        }
        nodes = [
            {"outcome": d.outcome, "op_type": d.op_type, "node": d.node, "detail": d.detail}
            for d in self.decisions
        ]
        measurements = [asdict(m) | {"gain": m.gain} for m in self.measurements]
        expected = self.against_expected and {
            "largest_difference": _finite(self.against_expected.largest),
            "rows_differing": self.against_expected.rows,
        }
        facts = {"status": self.status, "nodes": nodes, "check": check, "expected": expected}
        return json.dumps(
            facts | {"measurements": measurements, "notes": [*self._notes()]}, indent=2
        )

    def __repr__(self) -> str:
        labelled = [*self._nodes(), *self._answers()]
        if expected := self.against_expected:
            labelled.append(("expected", f"your predictions: {_largest(expected)}"))
        findings = [f"{label:<12}{text}" for label, text in labelled]
        warning = [f"WARNING: {self.check.warning}"] if self.check and self.check.doubt else []
        sections = (warning, findings, [*self._table()], [*self._notes()])
        return "\n\n".join("\n".join(lines) for lines in sections if lines)

    def _nodes(self) -> Iterator[tuple[str, str]]:
        groups, folded = defaultdict(list), defaultdict(list)
        for d in self.decisions:
            if d.outcome == Outcome.FOLDED:
                folded[d.detail].append(d.op_type)
            else:
                reason = d.detail if d.outcome == Outcome.LEFT else ""
                groups[d.outcome, d.op_type, reason].append(d)
        for (outcome, op_type, reason), group in groups.items():
            if len(group) > _LISTED_NODES:
                yield outcome, f"{len(group):,} {op_type} nodes{reason and ': '}{reason}"
            else:
                yield from ((outcome, f"{op_type} {d.node!r}: {d.detail}") for d in group)
        for place, op_types in folded.items():
            counts = (f"{count:,} {name}" for name, count in Counter(op_types).most_common())
            yield Outcome.FOLDED, f"{place}: {', '.join(counts)}"

    def _answers(self) -> Iterator[tuple[str, str]]:
        if not (check := self.check):
            return
        origin = "drawn from the thresholds, with NaNs" if check.drawn else "of your data"
        inputs = f"{check.rows:,} rows {origin}"
        if not check.rows:
            inputs = "random inputs" if check.drawn else "your data"
            shapes = (f"{name} {list(shape)}" for name, shape in check.shapes.items())
            inputs += f" ({', '.join(shapes)})" if len(check.shapes) <= _LISTED_NODES else ""
        if not self.measurements and self.status == Status.NOTHING_TO_GAIN:
            yield "tried on", inputs
            return
        result = _largest(check.difference)
        yield "checked", f"{inputs}: {result}{f', but {check.doubt}' if check.doubt else ''}"
        if check.leaves_reached is not None:
            # Rounded down, so that 100% means all.
            yield "reached", f"{math.floor(100 * check.leaves_reached)}% of the trees' leaves"
        if check.against:
            yield "against", check.against
        stock = f"ONNX Runtime {onnxruntime.__version__}"
        if check.rows_corrected:
            yield "changed", f"{check.rows_corrected:,} of those rows, which {stock} gets wrong"
        elif check.rows_corrected == 0:
            yield "changed", f"no row: {stock} reads this two-class form rightly here"

    def _table(self) -> Iterator[str]:
        if self.measurements:
            yield f"{'one thread':<12}{'before':>11}{'after':>11}{'gain':>9}"
        for m in self.measurements:
            before = "-" if m.before is None else format_quantity(m.before, m.unit)
            gain = "-" if m.gain is None else f"{m.gain:.{2 if 0.9 < m.gain < 1.5 else 1}f}x"
            yield f"{m.name:<12}{before:>11}{format_quantity(m.after, m.unit):>11}{gain:>9}"

    def _slower_batches(self) -> list[str]:
        """Name the batches whose loss is beyond the noise of their timing."""
        return [
            m.name
            for m in self.measurements
            if m.gain is not None and m.spread is not None and m.gain < 0.95 - m.spread
        ]

    def _notes(self) -> Iterator[str]:
        if self.against_expected and self.against_expected.rows:
            yield f"The answers differ from your predictions {_where(self.against_expected)}."
        elif self.status == Status.ANSWERS_DIFFER and self.check:
            yield f"The answers differ {_where(self.check.difference)}."
        elif self.check and not self.measurements:
            advice = " Real inputs, given with --data, may show a gain." * self.check.drawn
            yield f"Nothing to gain: no fusion passed its trial.{advice}"
        elif self.status == Status.NOTHING_TO_GAIN:
            reason = "the rewritten model is no faster" if self.check else "no node can be replaced"
            yield f"Nothing to gain: {reason}."
        if self.check and self.check.drawn and (self.check.leaves_reached or 1) < _FEW_LEAVES:
            yield (
                "The drawn rows reach few of the leaves, so the check says little of the others. "
                "Give real rows with --data."
            )
        if self.status == Status.OPTIMIZED and (slower := self._slower_batches()):
            yield f"The new model is slower for {' and '.join(slower)}."
        if self.check and (seeded := self.check.seeded):
            others = f" and {len(seeded) - 1} more" * (len(seeded) > 1)
            yield (
                f"The model's own randomness, in {seeded[0]!r}{others}, prevents a check of it as "
                "it is. Both models were checked and timed with a fixed seed, which is not saved."
            )
        if self.stock_cannot_run:
            yield (
                f"Stock ONNX Runtime cannot run the original: {self.stock_cannot_run}. "
                "The check used a plain walk of the trees."
            )
        is_export = any(isinstance(decision, TreeDecision) for decision in self.decisions)
        is_confirmed = self.against_expected and not self.against_expected.rows
        if self.check and is_export and not is_confirmed:
            yield (
                "An ONNX export can give other answers than the model that was trained. ortboost "
                "also takes the trainer's own file or fitted model, and checks against the trainer."
            )
        yield from self.advice
        if self.has_fixed_batch:
            yield (
                "The batch size is fixed at 1, and trees are far faster on many rows at once. "
                "--free-batch lets the model take any number."
            )
        if self.has_zipmap:
            yield "ZipMap slowly builds a dictionary per row. --drop-zipmap returns a matrix."


def _largest(difference: Difference) -> str:
    return f"largest difference {difference.largest:.2g}"


def _where(difference: Difference) -> str:
    rows = difference.rows
    return f"in {rows:,} row{'s' * (rows > 1)}, first in {difference.output!r}"


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None
