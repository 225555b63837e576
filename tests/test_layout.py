"""The rooms of docs/internals/architecture.md. import-linter checks the imports of Python."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CPP = ROOT / "cpp"
SOURCES = (".h", ".cc", ".cu")

MODEL = ["core", "trees/model"]
KERNEL = [*MODEL, "simd", "trees/kernels/common"]
FAMILIES = ["elementwise", "layout", "scatter", "sparse"]
# What the files of each folder may include, besides each other.
ALLOWED = {
    "core": [],
    "simd": ["core"],
    "cuda": ["core"],
    **{family: ["core", "simd", "cuda"] for family in FAMILIES},
    "trees/model": ["core"],
    "trees/storage": MODEL,
    "trees/onnx": MODEL,
    "trees/trainers": MODEL,
    "trees/encode": [*MODEL, "simd"],
    "trees/kernels": KERNEL,
    "trees/kernels/cuda": [*KERNEL, "cuda", "trees/kernels/head", "trees/kernels/walk"],
    "trees/predict": [*KERNEL, "cuda", "trees/encode", "trees/kernels"],
    "trees/explain": [*KERNEL, "trees/encode", "trees/predict"],
    "trees/ops": ["core", "simd", "cuda", "trees"],
    "ort": ["core", "simd", "cuda", *FAMILIES, "trees/ops"],
    "python": ["core", "simd", "cuda", "ort", "trees"],
}


def is_within(path, folder):
    return path.startswith(f"{folder}/")


@pytest.mark.parametrize("room", ALLOWED)
def test_includes_point_one_way(room):
    strays = []
    for file in (CPP / room).rglob("*"):
        name = file.relative_to(CPP).as_posix()
        innermost = max((r for r in ALLOWED if is_within(name, r)), key=len, default=None)
        if file.suffix not in SOURCES or innermost != room:
            continue
        # Each kernel has a folder of its own, and knows nothing of the others.
        own = name.rpartition("/")[0] if room == "trees/kernels" else room
        strays += [
            f"{name} includes {included}"
            for included in re.findall(r'#include "(.*)"', file.read_text(encoding="utf-8"))
            if not any(is_within(included, folder) for folder in [own, *ALLOWED[room]])
        ]
    assert strays == []


def test_every_folder_of_the_library_has_a_rule():
    folders = {f.parent.relative_to(CPP).as_posix() for f in CPP.rglob("*") if f.suffix in SOURCES}
    unruled = {f for f in folders if not any(is_within(f"{f}/", room) for room in ALLOWED)}
    assert {folder.partition("/")[0] for folder in unruled} <= {".", "fuzz", "tests"}


def test_no_folder_holds_more_than_25_files():
    folders = [p for top in ("cpp", "src") for p in (ROOT / top).rglob("*") if p.is_dir()]
    crowded = [
        folder
        for folder in folders
        if folder.name != "__pycache__" and sum(p.is_file() for p in folder.iterdir()) > 25
    ]
    assert crowded == []
