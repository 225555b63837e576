"""Build each platform's wheels and library archive into dist/, on Linux for x86-64.

Usage: python cmake/build_packages.py [PLATFORM...]

The compilers, the other platforms' Pythons and the builds are kept in build/platforms.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).absolute().parents[1]
DIST = ROOT / "dist"
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
# The second wheel has Python's stable ABI, and so serves every later version too.
PYTHONS = ("3.11", "3.12")


@dataclass(frozen=True)
class Platform:
    name: str
    """conda-forge's name for it, which is also that of its file in toolchains/."""
    wheel_tag: str
    uv_name: str
    module_suffix: str
    """That of an extension module for Python 3.11."""

    @property
    def folder(self) -> Path:
        return ROOT / "build/platforms" / self.name

    @property
    def is_linux(self) -> bool:
        return self.name.startswith("linux")

    @property
    def is_windows(self) -> bool:
        return self.name.startswith("win")

    def python(self, version: str) -> Path:
        """Return the prefix of this platform's Python, which is fetched on first use."""
        return fetch(self.folder / f"python{version}", f"python={version}", platform=self)

    def gcc(self) -> Path:
        """Return the prefix of the compiler for this Linux, which also holds its C library."""
        version = 12 if self == HOST else 14  # The kernels are tuned with GCC 12, on x86-64.
        packages = f"gxx_impl_{self.name}={version}", f"sysroot_{self.name}=2.28"
        prefix = fetch(self.folder / "gcc", *packages)
        # This file makes the compiler write its own folder into each binary's search path.
        for specs in prefix.glob("lib/gcc/*/*/specs"):
            specs.unlink()
        return prefix

    def install(self, version: str, folder: Path, *arguments: str | Path) -> None:
        """Install wheels for this platform and version of Python into a folder."""
        system = ["--python-platform", self.uv_name, "--python-version", version]
        uv("pip", "install", "--only-binary=:all:", *system, "--target", folder, *arguments)


HOST = Platform(
    "linux-64", "manylinux_2_28_x86_64", "x86_64-manylinux_2_28", ".cpython-311-x86_64-linux-gnu.so"
)
ARM = Platform(
    "linux-aarch64",
    "manylinux_2_28_aarch64",
    "aarch64-manylinux_2_28",
    ".cpython-311-aarch64-linux-gnu.so",
)
WINDOWS = Platform("win-64", "win_amd64", "x86_64-pc-windows-msvc", ".cp311-win_amd64.pyd")
MACOS = Platform("osx-arm64", "macosx_14_0_arm64", "aarch64-apple-darwin", ".cpython-311-darwin.so")
PLATFORMS = {platform.name: platform for platform in (HOST, WINDOWS, ARM, MACOS)}


def run(*command: str | Path, **environment: str) -> None:
    subprocess.run(command, check=True, cwd=ROOT, env=os.environ | environment)


def uv(*arguments: str | Path, **environment: str) -> None:
    run(sys.executable, "-m", "uv", *arguments, **environment)


def fetch(prefix: Path, *specs: str, platform: Platform = HOST) -> Path:
    if not (done := prefix / "fetched").exists():
        system = [] if platform == HOST else ["--platform", platform.name]
        run(sys.executable, "cmake/fetch_packages.py", prefix, *specs, *system)
        done.touch()
    return prefix


def python_paths(platform: Platform, version: str) -> dict[str, Path]:
    """Tell CMake of the platform's headers, in place of those of the Python that runs the build."""
    prefix, numpy = platform.python(version), platform.folder / "numpy"
    platform.install(PYTHONS[0], numpy, "numpy>=2")
    paths = {
        "Python_INCLUDE_DIR": prefix / f"include/python{version}",
        "Python_NumPy_INCLUDE_DIR": numpy / "numpy/_core/include",
    }
    if platform.is_windows:
        paths["Python_INCLUDE_DIR"] = prefix / "include"
        paths["Python_LIBRARY"] = prefix / f"libs/python{version.replace('.', '')}.lib"
        paths["Python_SABI_LIBRARY"] = prefix / "libs/python3.lib"
    return paths


def compiler_environment(platform: Platform) -> dict[str, str]:
    if platform.is_linux:
        return {"PATH": f"{platform.gcc() / 'bin'}:{os.environ['PATH']}"}
    return {"ZIG": str(Path(find_spec("ziglang").origin).with_name("zig"))}


def audited(wheel: Path, platform: Platform) -> Path:
    """Return the wheel with the platform's tag, if auditwheel finds that it keeps that tag's rules.

    auditwheel can be asked only for a tag of its own architecture. But it will find the oldest one
    that a wheel of any architecture may have.
    """
    folder = wheel.with_name("audited")
    run(sys.executable, "-m", "auditwheel", "repair", "--wheel-dir", folder, wheel)
    (wheel,) = folder.iterdir()
    if min(map(int, re.findall(r"manylinux_2_(\d+)", wheel.name))) > 28:
        sys.exit(f"{wheel.name} needs a newer system than {platform.wheel_tag} allows")
    tag = ["--platform-tag", platform.wheel_tag, "--remove"]
    run(sys.executable, "-m", "wheel", "tags", *tag, wheel)
    (wheel,) = folder.iterdir()
    return wheel


def build_wheel(platform: Platform, version: str) -> None:
    builder = HOST.python(version) / "bin/python"
    uv("pip", "install", "--python", builder, "--group", "build")
    settings = {
        # All of a platform's wheels share it, so that the kernels are compiled once.
        "build-dir": platform.folder / "build",
        "cmake.fresh": "true",
        "cmake.toolchain-file": ROOT / f"cmake/toolchains/{platform.name}.cmake",
        "install.strip": str(platform.is_linux).lower(),  # Zig's linker has done it.
        **{f"cmake.define.{name}": path for name, path in python_paths(platform, version).items()},
    }
    if platform.is_windows:  # There, nanobind would take the suffixes from the builder's Python.
        settings["cmake.define.NB_SUFFIX"] = platform.module_suffix
        settings["cmake.define.NB_SUFFIX_S"] = ".pyd"
    with TemporaryDirectory() as scratch:
        uv(
            *("build", "--wheel", "--no-build-isolation", "--python", builder, "-o", scratch),
            *(f"--config-setting={name}={value}" for name, value in settings.items()),
            _PYTHON_HOST_PLATFORM=platform.wheel_tag.replace("manylinux_2_28", "linux"),
            SETUPTOOLS_EXT_SUFFIX=platform.module_suffix,
            **compiler_environment(platform),
        )
        (wheel,) = Path(scratch).glob("*.whl")
        shutil.copy(audited(wheel, platform) if platform.is_linux else wheel, DIST)


def build_archive(platform: Platform) -> None:
    """Pack the library that the wheels' build has left, with its licences and CMake package."""
    name = f"ortboost-{VERSION}-{platform.name}"
    with TemporaryDirectory() as scratch:
        part = ["--component", "library", *(["--strip"] if platform.is_linux else [])]
        run("cmake", "--install", platform.folder / "build", *part, "--prefix", Path(scratch, name))
        shutil.make_archive(
            str(DIST / name), "zip" if platform.is_windows else "gztar", scratch, name
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "platforms", nargs="*", help=f"some of {', '.join(PLATFORMS)}. Default: all"
    )
    names = parser.parse_args().platforms or PLATFORMS
    if unknown := set(names) - set(PLATFORMS):
        parser.error(f"there is no platform {unknown.pop()}")
    DIST.mkdir(exist_ok=True)
    for name in names:
        for version in PYTHONS:
            build_wheel(PLATFORMS[name], version)
        build_archive(PLATFORMS[name])
