"""Usage: python tests/gpu/emulation.py BUILD PROVIDER FOLDER

Fills FOLDER with what runs the GPU tests on the emulation: the package `ortboost` with emulated
kernels, and in `lib` a stand-in for each of NVIDIA's libraries. BUILD is the CMake build that has
the target `emulation`, and PROVIDER is ONNX Runtime's libonnxruntime_providers_cuda.so.
"""

import shutil
import subprocess
import sys
from collections import defaultdict
from importlib import metadata
from pathlib import Path

RUNTIME, DRIVER = "libcudart.so.13", "libcuda.so.1"
SOURCES = Path(__file__).parents[2] / "src" / "ortboost"


def copy_package(compiled, folder):
    """Make `folder/ortboost` of the Python sources and the compiled files."""
    package = folder / "ortboost"
    shutil.rmtree(package, ignore_errors=True)
    shutil.copytree(SOURCES, package, ignore=shutil.ignore_patterns("__pycache__", "*.pyi"))
    for path in compiled:
        shutil.copy(path, package)
    installed = metadata.distribution("ortboost")
    facts = folder / f"ortboost-{installed.version}.dist-info"
    facts.mkdir(exist_ok=True)
    (facts / "METADATA").write_text(installed.read_text("METADATA"))


def symbols(library, which):
    """Return a name and a version for each symbol. NVIDIA's version is the library's name."""
    listing = subprocess.check_output(["nm", "--dynamic", which, library], text=True)
    return [line.split()[-1].partition("@")[::2] for line in listing.splitlines()]


def stand_in(name):
    """The C source of a function that the stub runtime does not have."""
    if "Create" in name and name.startswith(("cublas", "cudnn")):
        return f"int {name}(void** handle) {{ *handle = handle; return 0; }}"
    if any(word in name for word in ("egister", "Destroy", "SetStream", "MathMode")):
        return f"int {name}() {{ return 0; }}"
    return f'int {name}() {{ return emulationRefuse("{name}"); }}'


def write_libraries(runtime, provider, folder):
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(runtime, folder / RUNTIME)
    written = {name for name, _ in symbols(runtime, "--defined-only")}
    sources = defaultdict(list)
    # These two are opened by name. The runtime, which every stand-in links, answers for the first.
    sources["libnvidia-ml.so.1"] = []
    sources["libcudnn.so.9"] = [
        "long cudnnGetVersion() { return 91000; }",
        *map(stand_in, ["cudnnCreate", "cudnnDestroy", "cudnnSetStream"]),
    ]
    for name, version in symbols(provider, "--undefined-only"):
        if name.lstrip("_").startswith("cu") and name not in written:
            # The driver's symbols have no version, so they also do for the rest of the runtime's.
            sources[DRIVER if version in ("", RUNTIME) else version].append(stand_in(name))
    for library, functions in sources.items():
        options = f"-Wl,--no-as-needed,-soname,{library}"
        if library != DRIVER:
            options += ",--default-symver"
        subprocess.run(
            [
                "cc",
                "-shared",
                "-fPIC",
                options,
                folder / RUNTIME,
                "-o",
                folder / library,
                "-xc",
                "-",
            ],
            input="\n".join(["int emulationRefuse(const char*);", *functions]).encode(),
            check=True,
        )


def prepare(build, provider, folder):
    built = build / "emulation"
    copy_package([built / "libortboost.so", *built.glob("_native.*")], folder)
    write_libraries(built / RUNTIME, provider, folder / "lib")


if __name__ == "__main__":
    prepare(*map(Path, sys.argv[1:]))
