"""Following a kernel's machine code for every thread of one launch, to count what it issues.

A listing alone cannot give that count, because loops and branches depend on the launch's argument
and on indices in memory. So this executes the integer instructions and the branches. It takes every
floating-point result, and all that is read from shared memory, to be zero.
"""

import ctypes
import re
from dataclasses import dataclass, field

import numpy as np

from benchmarks.gpu.machine_code.integers import OPERATIONS, WORD, Values, is_predicate
from benchmarks.gpu.machine_code.listing import Instruction, Kernel

WARP, INSTRUCTION_BYTES, ARGUMENT_OFFSET = 32, 16, 0x210
_FINISHED = 1 << 30
_FLOATING_POINT = re.compile(r"F.*|H.*|D(ADD|MUL|FMA)|MUFU|I2FP?|SHFL|LDS")
_NO_EFFECT = {"BAR", "BREAK", "BSSY", "BSYNC", "LDGDEPBAR", "NOP", "STS", "WARPSYNC", "YIELD"}
_ACCESS_BYTES = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "128": 16}


@dataclass
class Trace:
    issued: int = 0  # By warps: an instruction counts once, however many of its threads take part.
    # The most bytes that a thread asks of global memory before it waits for any of them.
    in_flight: int = 0
    stores: list[tuple[Values, int]] = field(default_factory=list)  # Addresses, and bytes at each.


class _Threads:
    """The registers of all threads. Only those in `active` take the current instruction.

    To save time, a value that is the same for all threads is an array of one element.
    """

    def __init__(self, kernel: Kernel, blocks: int, threads: int, argument: bytes) -> None:
        number = np.arange(blocks * threads, dtype=np.uint64)
        self.active = np.ones(len(number), bool)
        self._zeros = np.zeros(1, np.uint64)
        self._registers = {"SR_TID.X": number % threads, "SR_CTAID.X": number // threads}
        self._registers |= dict.fromkeys(["PT", "UPT"], self._zeros + 1)
        header = threads.to_bytes(4, "little").ljust(ARGUMENT_OFFSET, b"\0")
        self._banks = {"0x0": header + argument, "0x2": kernel.jump_tables}

    def read(self, operand: str, words: int = 1) -> Values:
        if operand[0] == "!":
            return self.read(operand[1:]) ^ 1
        if number := re.fullmatch(r"-?0x[0-9a-f]+", operand):
            return self._zeros + np.uint64(int(number[0], 0) % (1 << 32 * words))
        if operand[0] in "-~":  # A negation is the complement plus one, which can carry.
            complement = self.read(operand[1:], words) ^ np.uint64((1 << 32 * words) - 1)
            return complement + 1 if operand[0] == "-" else complement
        if operand.startswith("c["):
            return self.constant(operand, 4 * words)
        low = self._registers.get(operand, self._zeros)
        return low if words == 1 else low | self.read(_later_register(operand, 1)) << 32

    def write(self, operand: str, values: Values, words: int = 1) -> None:
        if operand.endswith(("Z", "T")):
            return
        for i in range(words):
            name = _later_register(operand, i) if i else operand
            word = values.astype(np.uint64) >> 32 * i & WORD
            is_whole = self.active.all()
            self._registers[name] = (
                word if is_whole else np.where(self.active, word, self.read(name))
            )

    def address(self, operand: str) -> Values:
        """Of an operand such as `[R2.64+-0x10]`."""
        total = self._zeros
        for term in operand.strip("[]").split("+"):
            is_wide = term.endswith(".64") or "0x" in term
            total = total + self.read(term.removesuffix(".64"), 2 if is_wide else 1)
        return total

    def of_active(self, values: Values) -> Values:
        return np.broadcast_to(values, self.active.shape)[self.active]

    def constant(self, operand: str, size: int) -> Values:
        bank, offset = operand[2:].split("][")
        data = np.frombuffer(self._banks.get(bank, b"").ljust((1 << 16) + size, b"\0"), np.uint8)
        return _gather(data, self.address(offset) & 0xFFFF, size)


def _later_register(name: str, distance: int) -> str:
    prefix = name.rstrip("0123456789")
    return name if name.endswith("Z") else f"{prefix}{int(name[len(prefix) :]) + distance}"


def _gather(data: Values, offsets: Values, size: int) -> Values:
    return sum(data[offsets + i].astype(np.uint64) << 8 * i for i in range(size))


def _access_bytes(instruction: Instruction) -> int:
    return next((_ACCESS_BYTES[flag] for flag in instruction.flags if flag in _ACCESS_BYTES), 4)


class _Tracer:
    def __init__(self, threads: _Threads) -> None:
        self._threads, self.trace = threads, Trace()
        self._awaited: set[str] = set()  # The registers that loads in flight will fill.
        self._bytes_in_flight = 0

    def run(self, code: list[Instruction]) -> None:
        """Threads that are behind go first, so that a warp reunites after it has diverged."""
        threads = self._threads
        positions = np.zeros(len(threads.active), np.int64)
        while (position := int(positions.min())) != _FINISHED:
            instruction, here = code[position], positions == position
            self.trace.issued += int(here.reshape(-1, WARP).any(axis=1).sum())
            positions[here] += 1
            threads.active = here & (threads.read(instruction.guard) != 0)
            if not threads.active.any():
                continue
            if instruction.opcode in ("BRA", "BRX", "EXIT"):
                positions = np.where(threads.active, self._target(instruction, position), positions)
            else:
                self._execute(instruction)

    def _target(self, instruction: Instruction, position: int) -> Values | int:
        threads, operands = self._threads, instruction.operands
        if instruction.opcode == "EXIT":
            return _FINISHED
        if instruction.opcode == "BRX":
            distance = threads.read(operands[0]).astype(np.int64) + int(operands[1], 0)
            return position + 1 + distance // INSTRUCTION_BYTES
        if "DIV" in instruction.flags:  # It leads to code for a warp that has diverged.
            return position + 1
        if is_predicate(operands[0]):
            threads.active &= threads.read(operands[0]) != 0
        return int(operands[-1], 0) // INSTRUCTION_BYTES

    def _execute(self, instruction: Instruction) -> None:
        threads, opcode, operands = self._threads, instruction.opcode, instruction.operands
        sources = operands if opcode.startswith("ST") else operands[1:]
        if opcode == "DEPBAR" or self._awaited & set(re.findall(r"\bR\d+", " ".join(sources))):
            self._awaited, self._bytes_in_flight = set(), 0
        size = _access_bytes(instruction)
        if opcode in OPERATIONS:
            OPERATIONS[opcode](threads, instruction.flags, operands)
        elif opcode in ("LDC", "ULDC"):
            threads.write(operands[0], threads.constant(operands[1], size), 2 if size == 8 else 1)
        elif opcode in ("LDG", "LDGSTS"):
            self._load(instruction, size)
        elif opcode == "STG":
            self.trace.stores.append((threads.of_active(threads.address(operands[0])), size))
        elif opcode == "HFMA2" and operands[1:3] == ["-RZ", "RZ"]:  # A way to set a constant.
            halves = np.array([float(operands[4]), float(operands[3])], np.float16)
            threads.write(operands[0], halves.view(np.uint32))
        elif opcode == "CS2R":
            threads.write(operands[0], threads.read("RZ"), 1 if "32" in instruction.flags else 2)
        elif _FLOATING_POINT.fullmatch(opcode):
            threads.write(operands[0], threads.read("RZ"))
        elif opcode not in (*_NO_EFFECT, "DEPBAR"):
            raise NotImplementedError(f"cannot follow {instruction}")

    def _load(self, instruction: Instruction, size: int) -> None:
        self._bytes_in_flight += size
        self.trace.in_flight = max(self.trace.in_flight, self._bytes_in_flight)
        if instruction.opcode == "LDGSTS":  # Straight into shared memory.
            return
        threads, (result, source) = self._threads, instruction.operands[:2]
        addresses = threads.address(source)
        first, last = (
            int(threads.of_active(addresses).min()),
            int(threads.of_active(addresses).max()),
        )
        memory = (ctypes.c_uint8 * (last + size - first)).from_address(first)
        offsets = np.where(threads.active, addresses - first, 0)
        for start in range(0, size, 4):
            register = _later_register(result, start // 4)
            word = _gather(np.frombuffer(memory, np.uint8), offsets + start, min(size, 4))
            threads.write(register, word)
            self._awaited.add(register)


def trace(kernel: Kernel, blocks: int, threads: int, argument: bytes) -> Trace:
    """The memory that the argument points to must be readable in this process."""
    tracer = _Tracer(_Threads(kernel, blocks, threads, argument))
    tracer.run(kernel.instructions())
    return tracer.trace
