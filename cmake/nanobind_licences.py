"""Copy the licences of nanobind and of the hash map inside it.

Usage: python nanobind_licences.py FOLDER
"""

import sys
from importlib.metadata import files
from pathlib import Path


def main(folder: Path) -> None:
    installed = {file.name: file for file in files("nanobind") or ()}
    comment, _, _ = installed["robin_map.h"].read_text("utf-8").partition("*/")
    licences = {
        "nanobind": installed["LICENSE"].read_text("utf-8"),
        "robin-map": "\n".join(line.lstrip("/* ") for line in comment.splitlines()).lstrip(),
    }
    for name, text in licences.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / name / "LICENSE").write_text(text, "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
