"""The packages in dist/, each on its platform: Windows under Wine, and Arm under QEMU.

`make test-platforms` runs this file. Its name keeps it out of `make test`.
"""

import os
import shutil
import subprocess
import zipfile
from dataclasses import dataclass
from pathlib import Path

import lief
import numpy as np
import pytest
from build_packages import ARM, DIST, HOST, MACOS, PLATFORMS, ROOT, WINDOWS, Platform, fetch

LICENCES = {"libhwy", "onnxruntime-cpp"}
MODULE_LICENCES = {
    "fast_float",
    "flatbuffers",
    "nanobind",
    "nlohmann_json",
    "rapidjson",
    "robin-map",
}
WINE = {
    "WINEPREFIX": str(WINDOWS.folder / "wine"),
    "WINEDEBUG": "-all",
    # Microsoft's own runtime comes with the Python. Wine's lacks functions that the wheels call.
    # Python's `platform` would call another such function if it found wbemprox.
    "WINEDLLOVERRIDES": "ucrtbase,msvcp140,vcruntime140=n,b;mscoree,mshtml,wbemprox=",
}


def wheel_of(platform, version):
    tag = "cp311-cp311" if version == "3.11" else "cp312-abi3"
    (wheel,) = DIST.glob(f"ortboost-*-{tag}-{platform.wheel_tag}.whl")
    return wheel


def describe_arm_cores(system):
    """QEMU 7 would show the host's /proc/cpuinfo, on which importing ONNX Runtime crashes."""
    core = (
        "processor\t: {}\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\nCPU architecture: 8\n"
        "CPU variant\t: 0x0\nCPU part\t: 0xd03\nCPU revision\t: 4\n\n"
    )
    (system / "proc").mkdir(exist_ok=True)
    (system / "proc/cpuinfo").write_text("".join(map(core.format, range(os.cpu_count()))))


@dataclass(frozen=True)
class System:
    platform: Platform
    version: str

    def __str__(self):
        return f"{self.platform.name}-{self.version}"

    def python(self):
        """Return the command that starts this system's Python."""
        prefix = self.platform.python(self.version)
        if self.platform == WINDOWS:
            subprocess.run(["winecfg", "-v", "win10"], env=os.environ | WINE, check=True)
            return ["wine", prefix / "python.exe"]
        # The oldest that the wheels claim: glibc 2.28, and on Arm a core with nothing beyond NEON.
        (system,) = self.platform.gcc().glob("*/sysroot")
        if self.platform == ARM:
            describe_arm_cores(system)
            emulator = ["qemu-aarch64", "-cpu", "cortex-a53", "-L", system]
            return [*emulator, "-E", f"LD_LIBRARY_PATH={prefix}/lib", prefix / "bin/python"]
        loader = system / "lib64/ld-linux-x86-64.so.2"
        libraries = f"{system}/lib64:{prefix}/lib:{HOST.gcc()}/lib"  # The last has libstdc++.
        return [loader, "--library-path", libraries, prefix / "bin/python"]

    def answers(self, folder):
        """Install the wheel and nothing of the checkout's, and run user_jobs.py on it."""
        packages = folder / "site päckages"
        wheel = wheel_of(self.platform, self.version)
        wanted = [f"{wheel}[batch]", "pandas", "pytest"]
        if self.platform == WINDOWS:
            wanted.append("typer<0.20")  # Later ones need a library of Windows's that Wine 8 lacks.
        self.platform.install(self.version, packages, *wanted)
        # QEMU emulates one process. The kernel could not start another Python for it.
        options = ["--one-process"] if self.platform == ARM else []
        # Under Wine, Python starts only if its three streams are pipes or a terminal.
        result = subprocess.run(
            [*self.python(), ROOT / "tests/platforms/user_jobs.py", *options],
            env=os.environ | WINE | {"PYTHONPATH": str(packages)},
            cwd=folder,
            input=b"",
            capture_output=True,
        )
        assert result.returncode == 0, result.stderr.decode(errors="replace")
        with np.load(folder / "answers.npz") as arrays:
            return dict(arrays)


@pytest.fixture(scope="module")
def linux_answers(tmp_path_factory):
    return System(HOST, "3.11").answers(tmp_path_factory.mktemp("linux"))


@pytest.mark.parametrize(
    "system",
    [
        System(HOST, "3.14"),
        System(WINDOWS, "3.11"),
        System(WINDOWS, "3.14"),
        System(ARM, "3.11"),
        System(ARM, "3.14"),
    ],
    ids=str,
)
def test_the_users_jobs_give_the_bits_of_linux_with_the_oldest_python(
    system, linux_answers, tmp_path
):
    answers = system.answers(tmp_path)
    assert answers.keys() == linux_answers.keys()
    if system.platform == ARM:
        del answers["instruction sets"]
    assert [n for n in answers if answers[n].tobytes() != linux_answers[n].tobytes()] == []


@pytest.mark.parametrize("version", ["3.11", "3.12"])
@pytest.mark.parametrize("name", PLATFORMS)
def test_a_wheel_has_its_licences(name, version):
    files = map(Path, zipfile.ZipFile(wheel_of(PLATFORMS[name], version)).namelist())
    assert {
        file.parent.name for file in files if file.name == "LICENSE"
    } >= LICENCES | MODULE_LICENCES


@pytest.mark.parametrize(
    ("platform", "library"),
    [
        (HOST, "libortboost.so"),
        (WINDOWS, "ortboost.dll"),
        (ARM, "libortboost.so"),
        (MACOS, "libortboost.dylib"),
    ],
    ids=list(PLATFORMS),
)
def test_an_archive_has_the_wheels_library_its_licences_and_a_cmake_package(
    platform, library, tmp_path
):
    (archive,) = DIST.glob(f"ortboost-*-{platform.name}.*")
    shutil.unpack_archive(archive, tmp_path)
    (prefix,) = tmp_path.iterdir()
    assert {file.parent.name for file in prefix.rglob("LICENSE")} >= {"ortboost", *LICENCES}

    (tmp_path / "CMakeLists.txt").write_text(
        """cmake_minimum_required(VERSION 3.25)
        project(server NONE)
        find_package(ortboost 0.1 REQUIRED)
        file(GENERATE OUTPUT found CONTENT $<TARGET_FILE:ortboost::ortboost>)"""
    )
    cmake = ["cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}"]
    subprocess.run(cmake, check=True)
    found = Path((tmp_path / "build/found").read_text())
    wheel = zipfile.ZipFile(wheel_of(platform, "3.12"))
    assert found.read_bytes() == wheel.read(f"ortboost/{library}")


@pytest.mark.parametrize("version", ["3.11", "3.12"])
def test_the_binaries_for_macos_need_only_the_system_and_python(version, tmp_path):
    """Their linker lets any symbol pass, on the trust that Python will have it."""
    zipfile.ZipFile(wheel_of(MACOS, version)).extractall(tmp_path)
    for pattern, entry in {
        "_native*.so": "_PyInit__native",
        "*.dylib": "_RegisterCustomOps",
    }.items():
        (path,) = (tmp_path / "ortboost").glob(pattern)
        binary = lief.MachO.parse(path).at(0)
        assert binary.header.cpu_type == lief.MachO.Header.CPU_TYPE.ARM64
        assert binary.has_code_signature  # macOS on Arm loads nothing without one.
        assert entry in [symbol.name for symbol in binary.exported_symbols]
        assert [library.name for library in binary.libraries][1:] == ["/usr/lib/libSystem.B.dylib"]
        unbound = [symbol.name for symbol in binary.imported_symbols if symbol.library_ordinal != 1]
        assert [name for name in unbound if not name.startswith(("_Py", "__Py"))] == []


def test_the_release_workflow_is_valid():
    actionlint = fetch(ROOT / "build/platforms/actionlint", "actionlint") / "bin/actionlint"
    subprocess.run([actionlint], cwd=ROOT, check=True)
