from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

def available_targets() -> list[str]: ...
def active_target() -> str: ...
def is_built_with_cuda() -> bool: ...
def gpu_name() -> str: ...
def run_cuda_operator(name: str, output_type: int, call: object, /) -> None: ...

class OrtSession:
    def __init__(self, runtime_library: str, model: bytes, custom_libs: list[str]) -> None: ...
    def run(self, inputs: list[NDArray[Any]]) -> list[NDArray[Any]]: ...

class Head(Enum):
    REGRESSION = 0
    ARGMAX = 1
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
    WALK_BY_ROW_UNCONVERTED = 6
    WALK_BY_TREE_UNCONVERTED = 7

class Forest:
    trees: int
    splits: int
    distinct_leaves: int
    features: int
    score_columns: int
    is_misread_by_ort: bool
    has_empty_set: bool
    labels: list[int]
    head: Head
    is_double: bool
    def thresholds(self) -> tuple[NDArray[np.int64], NDArray[np.float64]]: ...
    def leaf_by_leaf(self) -> Forest: ...
    def regressor_attributes(self) -> dict[str, Any]: ...
    def ensemble_attributes(self) -> dict[str, Any]: ...
    def encode(self) -> bytes: ...
    @staticmethod
    def decode(stored: NDArray[np.uint8], /) -> Forest: ...
    @staticmethod
    def merge(
        members: list[tuple[Forest, NDArray[np.float32], list[int]]], join: Join, /
    ) -> Forest: ...

class Reading:
    forest: Forest
    dispute: str
    depth: int

def read_regressor(attributes: dict[str, Any], /) -> Reading: ...
def read_classifier(attributes: dict[str, Any], /) -> Reading: ...
def read_ensemble(attributes: dict[str, Any], /) -> Reading: ...

class Predictor:
    def __init__(self, forest: Forest, input_type: int, method: Method, /) -> None: ...
    def run(
        self,
        x: NDArray[Any],
        scores: NDArray[Any],
        labels: NDArray[np.int64] | None,
        threads: int,
        /,
    ) -> None: ...

class CudaPredictor:
    scratch_per_row: int
    def __init__(self, forest: Forest, input_type: int, device: int, /) -> None: ...
    def run(self, x: Any, scores: Any, labels: Any, scratch: Any, stream: int, /) -> None: ...
