"""Usage: python -m benchmarks.gpu.bundle BUILD EMULATION WORKLOADS ARCHIVE

Packs all that runner.py needs on a machine with a GPU and no network. `make gpu-bundle` runs this.
BUILD is the CMake build, EMULATION the folder that tests/gpu/emulation.py has filled, and WORKLOADS
the one that benchmarks/workloads.py has filled.
"""

import mmap
import pickle
import shutil
import struct
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx
import onnx_ir
from elftools.elf.elffile import ELFFile

import ortboost
from benchmarks.gpu.forests import WORKLOADS
from ortboost import _native
from tests.gpu.emulation import copy_package

ROOT = Path(__file__).parents[2]
# A machine that takes 64 MiB of files then has room for a checkout of the sources too.
MOST_BYTES = 52 << 20
SOURCES = [
    "benchmarks/gpu/*.py",
    "tests/gpu/*.py",
    "tests/operator_runs.py",
    "tests/trainer_corpus.py",
    "tests/trainers/answers.py",
    "tests/trainers/make_corpus.py",
    "tests/trainers/corpus/index.json",
    "tests/trainers/corpus/*/*",
    "tests/tree_corpus.py",
    "tests/trees/corpus/index.json",
    "tests/trees/corpus/xgboost_*/*",
]
START = "import sys\n\nfrom benchmarks.gpu.runner import main\n\nsys.exit(main())\n"
_FAT_BINARY_MAGIC = 0xBA55ED50


def erase_kernels(provider: Path) -> None:
    """Overwrite ONNX Runtime's own kernels, 200 MB that no step runs, with zeros.

    The headers stay, since the library registers each fat binary as it loads.
    """
    with provider.open("r+b") as file, mmap.mmap(file.fileno(), 0) as data:
        section = ELFFile(file).get_section_by_name(".nv_fatbin")
        at, end = section["sh_offset"], section["sh_offset"] + section["sh_size"]
        while at < end:
            magic, header_size, size = struct.unpack_from("<I2xHQ", data, at)
            if magic != _FAT_BINARY_MAGIC:
                raise ValueError(f"{provider.name} has no fat binary at byte {at}")
            at, binary_end = at + header_size, at + header_size + size
            while at < binary_end:
                header_size, size = struct.unpack_from("<4xIQ", data, at)
                data[at + header_size : at + header_size + size] = bytes(size)
                at += header_size + size


def add_provider(emulation: Path, folder: Path) -> None:
    unused = shutil.ignore_patterns(
        "__pycache__", "libonnxruntime.so*", "*tensorrt*", "transformers", "quantization", "tools"
    )
    shutil.copytree(emulation / "onnxruntime", folder / "onnxruntime", ignore=unused)
    erase_kernels(folder / "onnxruntime" / "capi" / "libonnxruntime_providers_cuda.so")


def add_workloads(trained: Path, folder: Path) -> None:
    folder.mkdir()
    for name, saved in WORKLOADS.items():
        # The rewritten model is a fraction of the size, and `restore` gives the original back.
        onnx.save(ortboost.rewrite(trained / f"{name}.onnx"), folder / f"{name}.onnx")
        shutil.copy(trained / f"{name}.npy", folder)
        if saved:
            estimator = pickle.loads((trained / f"{name}.pkl").read_bytes())
            booster = estimator.get_booster() if name == "xgb" else estimator.booster_
            booster.save_model(folder / saved)


def fill(bundle: Path, build: Path, emulation: Path, workloads: Path) -> None:
    for path in (found for pattern in SOURCES for found in ROOT.glob(pattern)):
        target = bundle / path.relative_to(ROOT)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, target)
    (bundle / "run.py").write_text(START)
    (bundle / "python-version").write_text("{}.{}".format(*sys.version_info))
    (bundle / "bin").mkdir()
    shutil.copy(build / "emulation" / "cuda_test", bundle / "bin")
    copy_package([ortboost.library_path(), Path(_native.__file__)], bundle / "card")
    copy_package([*(emulation / "ortboost").glob("*.so")], bundle / "emulation")
    shutil.copytree(emulation / "lib", bundle / "emulation" / "lib")
    # The one dependency that a machine with PyTorch is likely to have only in an older version.
    caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(onnx_ir.__file__).parent, bundle / "onnx_ir", ignore=caches)
    add_provider(emulation, bundle / "provider")
    add_workloads(workloads, bundle / "workloads")


def main(build: Path, emulation: Path, workloads: Path, archive: Path) -> None:
    with TemporaryDirectory() as folder, tarfile.open(archive, "w:xz") as tar:
        fill(Path(folder), build, emulation, workloads)
        tar.add(folder, "ortboost-gpu")
    size = archive.stat().st_size
    print(f"{archive}: {size / 2**20:.1f} MiB")
    if size > MOST_BYTES:
        sys.exit(f"The bundle must not be larger than {MOST_BYTES >> 20} MiB")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:])) if len(sys.argv) == 5 else sys.exit(__doc__)
