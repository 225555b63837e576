"""Install packages from conda-forge, with their dependencies, into a folder of their own.

This brings the programs that PyPI does not have: Graphviz for the tests, and the compilers and
Pythons of other platforms. It needs no conda.
"""

import argparse
import asyncio
import os
import tempfile
from pathlib import Path

import rattler
from rattler.package_streaming import download_to_path, extract

# What the packages may assume of another platform's system. Ours is detected.
SYSTEMS = {
    "linux-aarch64": {"__unix": "0", "__linux": "4.18", "__glibc": "2.28"},
    "osx-arm64": {"__unix": "0", "__osx": "14"},
    "win-64": {"__win": "10"},
}


async def unpack(records: list[rattler.RepoDataRecord], prefix: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for record in records:
            archive = Path(scratch, record.file_name)
            await download_to_path(rattler.Client(), record.url, archive)
            extract(archive, prefix)


async def fetch(prefix: Path, specs: list[str], platform: str | None, cache: Path) -> None:
    if platform:
        system = [
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
            )
            for name, version in SYSTEMS[platform].items()
        ]
    else:
        system = [package.into_generic() for package in rattler.VirtualPackage.detect()]
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        platforms=[platform, "noarch"] if platform else None,
        virtual_packages=system,
    )
    if platform == "osx-arm64":  # Installing would need Apple's codesign.
        await unpack(records, prefix)
        return
    await rattler.install(
        records,
        prefix,
        cache_dir=cache / "packages",
        platform=rattler.Platform(platform) if platform else None,
        execute_link_scripts=not platform,  # Graphviz registers its plugins in one.
        show_progress=False,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("specs", nargs="+", help="such as graphviz or python=3.14")
    parser.add_argument("--platform", choices=SYSTEMS, help="if not this machine's")
    parser.add_argument("--cache", type=Path, default=Path("build/downloads/conda"))
    given = parser.parse_args()
    asyncio.run(fetch(given.prefix.absolute(), given.specs, given.platform, given.cache.absolute()))
    os._exit(0)  # rattler's threads can crash a Python that is shutting down.
