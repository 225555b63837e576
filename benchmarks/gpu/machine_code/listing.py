"""Reading the sm_90 kernels out of a library, with NVIDIA's cuobjdump."""

import os
import re
import subprocess
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory

from elftools.elf.elffile import ELFFile

_INSTRUCTION = re.compile(r"/\*[0-9a-f]{4,}\*/\s+(?:@(\S+) )?([A-Z0-9_.x]+) ?([^;]*);")


@dataclass(frozen=True)
class Instruction:
    """`@!P0 IMAD.WIDE R2, R3, 0x4, R6` has the guard `!P0`, the opcode IMAD and the flag WIDE."""

    guard: str
    opcode: str
    flags: list[str]
    operands: list[str]

    def __str__(self) -> str:
        return f"{'.'.join([self.opcode, *self.flags])} {', '.join(self.operands)}"


@dataclass(frozen=True)
class Kernel:
    listing: str
    jump_tables: bytes

    def instructions(self) -> list[Instruction]:
        found = []
        for guard, name, operands in _INSTRUCTION.findall(self.listing):
            opcode, *flags = name.split(".")
            plain = re.sub(r"\.reuse|desc\[UR\d+\]", "", operands)
            found.append(Instruction(guard or "PT", opcode, flags, plain.replace(",", " ").split()))
        return found


def demangle(*names: str) -> list[str]:
    """Return the C++ names without spaces, which differ between a type's name and a function's."""
    text = subprocess.check_output(["c++filt", "--types", *names], text=True)
    return text.replace(" ", "").splitlines()


def read_kernels(library: Path) -> dict[str, Kernel]:
    """Return each kernel by the C++ type of its body."""
    tools = Path(str(metadata.distribution("nvidia-cuda-cuobjdump").locate_file("nvidia/cu13/bin")))
    environment = {**os.environ, "NVDISASM_PATH": str(tools)}
    kernels = {}
    with TemporaryDirectory() as folder:

        def cuobjdump(*arguments: str | Path) -> str:
            command = [tools / "cuobjdump", *arguments]
            return subprocess.check_output(command, cwd=folder, env=environment, text=True)

        cuobjdump("--extract-elf", "sm_90", library.absolute())
        for cubin in Path(folder).iterdir():
            _, *parts = re.split(r"Function : (\S+)", cuobjdump("--dump-sass", cubin))
            names, listings = parts[::2], parts[1::2]
            if not names:
                continue
            with cubin.open("rb") as file:
                sections = {part.name: part.data() for part in ELFFile(file).iter_sections()}
            for name, readable, listing in zip(names, demangle(*names), listings, strict=True):
                body = readable.partition("RunBlock<")[2].partition(">(ortboost")[0]
                kernels[body] = Kernel(listing, sections.get(f".nv.constant2.{name}", b""))
    return kernels
