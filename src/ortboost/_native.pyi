from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

def available_targets() -> list[str]: ...
def active_target() -> str: ...
def is_built_with_cuda() -> bool: ...
def require_every_gpu_supported() -> None: ...
def gpu_name() -> str: ...
def run_cuda_operator(name: str, output_type: int, call: object, /) -> None: ...

class OrtSession:
    def __init__(self, runtime_library: str, model: bytes, custom_libs: list[str]) -> None: ...
    def run(self, inputs: list[NDArray[Any]]) -> list[NDArray[Any]]: ...

class Kernel: ...

def kernels_created_by(action: Callable[[], object], library: str) -> list[Kernel]: ...

class ZipMap:
    def __init__(self, entries: Sequence[tuple[int | str, int]], /) -> None: ...
    def run(self, scores: NDArray[np.float32], /) -> list[dict[Any, float]]: ...

class Shortcut:
    def __init__(
        self,
        kernel: Kernel,
        inputs: Sequence[tuple[str, int, Sequence[int]]],
        arguments: Sequence[int | None],
        outputs: Sequence[tuple[str, int, Sequence[Callable[[Any], Any]]]],
        threads: int,
        /,
    ) -> None: ...
    def run(self, output_names: Any, feeds: Any) -> list[Any] | None: ...

class Outcome(Enum):
    REPLACED = 0
    CORRECTED = 1
    LEFT = 2

class ScoreForm(Enum):
    REGRESSION = 0
    PER_CLASS = 1
    PROBABILITY = 2
    MARGIN = 3

class Join(Enum):
    SUM = 0
    AVERAGE = 1
    CONCATENATE = 2

class Method(Enum):
    AUTOMATIC = 0
    ORACLE = 1
    SCAN = 2
    SWEEP = 3
    WALK_BY_ROW = 4
    WALK_BY_TREE = 5
    WALK_IN_PLACE = 6

class Model:
    trees: int
    splits: int
    distinct_leaves: int
    column_count: int
    column_names: list[str]
    category_kinds: dict[int, Literal["text", "number", "hashed"]]
    matrix_holds_codes: bool
    classes: list[dict[int, Any]]
    keeps_float64_input: bool
    margin_columns: int
    score_columns: int
    label_columns: int
    scores_are_vector: bool
    labels: list[int]
    needs_float64_input: bool
    has_gpu_kernel: bool
    notes: dict[str, str]
    def categories(self, column: int, /) -> list[str] | list[float]: ...
    def used_columns(self) -> list[int]: ...
    def thresholds(self) -> tuple[NDArray[np.int64], NDArray[np.float64]]: ...
    def leaf_by_leaf(self) -> Model: ...
    def sole_labels(self) -> list[int]: ...
    def sums_in_float64(self, input_is_float64: bool, /) -> bool: ...
    def until_margins(self) -> Model: ...
    def encode(self) -> bytes: ...
    @staticmethod
    def decode(stored: NDArray[np.uint8], /) -> Model: ...
    @staticmethod
    def merge(
        members: list[tuple[Model, NDArray[np.float32], list[int]]], join: Join, /
    ) -> Model: ...

class Wrapper(Enum):
    AS_FILE_SAYS = 0
    BOOSTER = 1
    CLASSIFIER = 2
    REGRESSOR = 3

def is_trainer_file(start: bytes, /) -> bool: ...
def read_trainer_file(
    content: bytes,
    wrapper: Wrapper,
    missing: float | None,
    categories: list[str] | None,
    classes: list[Any] | None,
) -> Model: ...

class Precision(Enum):
    FLOAT32 = 0
    FLOAT64 = 1
    OF_INPUT = 2
    OF_OUTPUT = 3

class ColumnKind(Enum):
    NUMBER = 0
    TEXT_CATEGORY = 1
    NUMBER_CATEGORY = 2
    HASHED_CATEGORY = 3

class OnUnknown(Enum):
    FAIL = 0
    MISSING = 1
    NEXT_CODE = 2

class Operation(Enum):
    ADD = 0
    MULTIPLY = 1
    DIVIDE = 2
    CLIP = 3
    EXP = 4
    LOG = 5
    SIGMOID = 6
    SOFTPLUS = 7
    SIGNED_SQUARE = 8
    IS_POSITIVE = 9
    PROBIT = 10
    INTERPOLATE = 11
    SOFTMAX = 12
    SOFTMAX_ZERO = 13
    NORMALIZE = 14
    SORT = 15
    RUNNING_SUM = 16
    MARK_LARGEST = 17
    WEIGHTED_MEDIAN = 18
    COMBINE = 19
    LABEL_LARGEST = 20
    LABEL_ABOVE = 21

class LabelType(Enum):
    INTEGER = 0
    BOOLEAN = 1
    TEXT = 2
    REAL = 3

class InputColumn:
    name: str
    kind: ColumnKind
    refuses_missing: bool
    on_unknown: OnUnknown
    matrix_holds_codes: bool
    texts: list[str]
    numbers: list[float]
    hashes: list[int]

class Counter:
    features: int
    def tested_numbers(self) -> list[int]: ...
    def moved(self, columns: list[int], /) -> Counter: ...

class Columns:
    inputs: list[InputColumn]
    counters: list[Counter]

class Step:
    operation: Operation
    precision: Precision
    first: int
    count: int
    numbers: list[float]
    integers: list[int]
    def __init__(
        self,
        operation: Operation,
        precision: Precision,
        first: int,
        count: int,
        numbers: list[float],
        integers: list[int],
        /,
    ) -> None: ...

class Head:
    steps: list[Step]
    margin_steps: int
    explained_steps: int
    offsets_replace_start_values: bool
    scores_are_vector: bool
    label_type: LabelType
    class_names: list[str]

class Source:
    term_feature: int
    split_feature: int
    def __init__(self, column: int | None, split_feature: int) -> None: ...
    def set_function(
        self,
        bounds: NDArray[np.float64],
        values: NDArray[np.float64],
        if_missing: float,
        codes: int,
        /,
    ) -> None: ...

class PiecewiseLine:
    def __init__(
        self,
        feature: int,
        output: int,
        bounds: NDArray[np.float64],
        constants: NDArray[np.float64],
        slopes: NDArray[np.float64],
        if_missing: float,
        /,
    ) -> None: ...

class Forest:
    outputs: int
    input_precision: Precision
    def with_precisions(self, input: Precision, sums: Precision, /) -> Forest: ...
    def cuts(self) -> dict[int, NDArray[np.float64]]: ...
    def term_features(self) -> list[int]: ...
    def fold(self, sources: list[Source], input: Precision, /) -> Forest: ...
    @staticmethod
    def sum_of_lines(
        lines: list[PiecewiseLine], start_values: list[float], input: Precision, /
    ) -> Forest: ...

class TreeCollector:
    def __init__(self, features: int, start_values: list[float], input: Precision, /) -> None: ...
    def add(
        self,
        left: NDArray[np.int64],
        right: NDArray[np.int64],
        features: NDArray[np.int64],
        thresholds: NDArray[np.float64],
        missing_goes_left: NDArray[np.bool_],
        covers: NDArray[np.float64],
        outputs: NDArray[np.int64],
        weights: NDArray[np.float64],
        set_indices: NDArray[np.int64],
        sets: NDArray[np.uint32],
    ) -> None: ...
    def finish(self) -> Forest: ...

class ModelParts:
    columns: Columns
    stages: list[Model]
    forests: list[Forest]
    head: Head
    notes: dict[str, str]
    def __init__(self, model: Model = ..., /) -> None: ...
    def build(self) -> Model: ...

class Verdict:
    model: Model
    outcome: Outcome
    why_left: str
    stock_cannot_run: str
    has_float64_scores: bool

def judge_node(
    op_type: str,
    attributes: dict[str, Any],
    allows_corrections: bool,
    input_type: int,
    expects_float64_scores: bool,
) -> Verdict: ...

class OnnxForm:
    score_form: ScoreForm
    is_misread_by_ort: bool
    def __init__(self, model: Model, /) -> None: ...
    @staticmethod
    def can_hold(model: Model, /) -> bool: ...
    def regressor_attributes(self) -> dict[str, Any]: ...
    def ensemble_attributes(self) -> dict[str, Any]: ...

class StandardForest:
    rounds_input: bool
    reads_float64: bool
    sums_in_float64: bool
    ranks: Model | None
    totals: Model
    terms: list[tuple[int, int]]

def standard_forest(
    forest: Forest, input_is_float64: bool, features: int, one_vote_per_leaf: bool, /
) -> StandardForest: ...
def code_of_category(categories: list[float], unknown_code: float, /) -> Model: ...

class Column:
    @staticmethod
    def of(values: NDArray[Any] | list[Any], /) -> Column: ...
    @staticmethod
    def masked(values: NDArray[Any], is_missing: NDArray[np.bool_], /) -> Column: ...
    @staticmethod
    def coded(codes: NDArray[Any], categories: Column, /) -> Column: ...

def read_arrow(source: object, may_be_table: bool = True) -> tuple[list[str], list[Column]]: ...

class Table:
    width: int
    def __init__(self, columns: list[Any], /) -> None: ...
    @staticmethod
    def of_row(values: tuple[Any, ...], /) -> Table | None: ...
    def __len__(self) -> int: ...
    def copy_numbers(self, matrix: NDArray[np.float64], /) -> None: ...
    def cells(self, column: int, /) -> list[Any]: ...
    def category_columns(self, counts_text: bool = False) -> list[int]: ...
    def type_letters(self) -> str: ...
    def joins_to_float32(self, is_counted: bytes, /) -> bool: ...

class SparseMatrix:
    def __init__(
        self, starts: NDArray[Any], columns: NDArray[Any], values: NDArray[Any], absent: float, /
    ) -> None: ...
    def __len__(self) -> int: ...

class SparsePredictor:
    def __init__(self, model: Model, input_type: int, threads: int = 1) -> None: ...
    def run(
        self,
        x: SparseMatrix,
        scores: NDArray[Any] | None,
        labels: NDArray[np.int64] | None,
        wants_margins: bool = False,
        offsets: NDArray[np.float64] | None = None,
    ) -> None: ...

class Predictor:
    def __init__(
        self, model: Model, input_type: int, method: Method = ..., threads: int = 1
    ) -> None: ...
    def run(
        self,
        x: NDArray[Any] | Table,
        scores: NDArray[Any] | None,
        labels: NDArray[np.int64] | None,
        wants_margins: bool = False,
        offsets: NDArray[np.float64] | None = None,
    ) -> None: ...

class Explainer:
    row_shape: tuple[int, int]
    def __init__(self, model: Model, input_type: int, threads: int = 1) -> None: ...
    def run(self, x: NDArray[Any] | Table, values: NDArray[Any]) -> None: ...

def count_explained_outputs(model: Model) -> int: ...
def leaf_model(model: Model) -> Model: ...
def coverage_model(model: Model) -> tuple[Model, int]: ...

class CudaPredictor:
    scratch_per_row: int
    def __init__(self, model: Model, input_type: int, device: int, /) -> None: ...
    def run(
        self, x: Any, scores: Any, labels: Any, wants_margins: bool, scratch: Any, stream: int, /
    ) -> None: ...
