"""Put the third-party headers that the build needs under PREFIX/include.

Usage: python fetch_headers.py PREFIX

None of them is on PyPI, so they come from pinned conda-forge packages. Only headers and licences
are kept, and those are the same on every platform.
"""

import asyncio
import hashlib
import os
import shutil
import sys
import tempfile
from pathlib import Path

from rattler import Channel, Client
from rattler.package_streaming import download_to_path, extract

PACKAGES = {
    # Stay on 1.20: it declares API 18, and nothing that ONNX Runtime 1.18 lacks gets inlined.
    "onnxruntime-cpp-1.20.1-h641f3bf_0_cpu": (
        "7f922be30f5aa09c14ca836f69dc31114d20fbcc44271eb7b4ee4a73c3693541"
    ),
    "libhwy-1.4.0-h57c4cff_2": "06ab9eb5db305b29f0f671dced4a43eca4b0c1990351bad963d25341057f74d4",
    "doctest-2.5.2-hb700be7_0": "936184384266b0cfc4ddfc01672522ed25dca292154612c4a6b220799ab25203",
    # The rest are for the readers of trainers' files.
    "fast_float-8.1.0-hb700be7_0": (
        "679f35227c29f6d609b70e1bb7c6d0ddebec2e3e49e48f77d9be6fae3c8728a3"
    ),
    "flatbuffers-25.12.19-h54a6638_0": (
        "8e7e28382d6daffe7ff34edb5f9c115d8943f6b5132624048243b9b27ea0a537"
    ),
    "nlohmann_json-3.12.0-h54a6638_2": (
        "8f8b554c74b032b3e63a8828fb0ecc7ae4f5c5a6bd0afcf75423d5ff79290cb0"
    ),
    "rapidjson-1.1.0.post20250205-h54a6638_0": (
        "6f56a91c14ca82f7df65adeedbcd45d6496baa34535c231e18c5cc45ba284821"
    ),
}


async def fetch(package: str, sha256: str, prefix: Path) -> None:
    channel = Channel("conda-forge").base_url.rstrip("/")
    with tempfile.TemporaryDirectory() as scratch:
        archive, unpacked = Path(scratch, f"{package}.conda"), Path(scratch, "unpacked")
        await download_to_path(Client(), f"{channel}/linux-64/{archive.name}", archive)
        found = hashlib.sha256(archive.read_bytes()).hexdigest()
        if found != sha256:
            sys.exit(f"{archive.name} has the SHA-256 {found}, not {sha256}")
        extract(archive, unpacked)
        licences = prefix / "licenses" / package.rsplit("-", 2)[0]
        shutil.copytree(unpacked / "include", prefix / "include", dirs_exist_ok=True)
        shutil.copytree(unpacked / "info" / "licenses", licences, dirs_exist_ok=True)


async def main(prefix: Path) -> None:
    await asyncio.gather(*(fetch(name, sha256, prefix) for name, sha256 in PACKAGES.items()))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
    os._exit(0)  # rattler's threads can crash a Python that is shutting down.
