"""What sm_90's integer instructions compute, for many threads at once.

Each function gets the threads, the instruction's flags and its operands. Values are arrays of
uint64 that hold 32 bits, or 64 for a pair of registers.
"""

import operator
import re
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Values = NDArray[Any]
WORD = np.uint64(0xFFFFFFFF)


class Threads(Protocol):
    def read(self, operand: str, words: int = 1) -> Values: ...
    def write(self, operand: str, values: Values, words: int = 1) -> None: ...


Operation = Callable[[Threads, list[str], list[str]], None]


def is_predicate(operand: str) -> bool:
    return bool(re.fullmatch(r"!?U?P[0-6T]", operand))


def _number(threads: Threads, operand: str, flags: list[str]) -> Values:
    """The operand as int64: signed, unless the instruction says otherwise."""
    value = threads.read(operand) & WORD
    return value.astype(np.int64) if "U32" in flags else value.astype(np.int32).astype(np.int64)


def _split(operands: list[str]) -> tuple[str, list[str], list[str], list[str]]:
    """An adding instruction's result, carries out, terms and carries in."""
    result, *rest = operands
    first = next(i for i, operand in enumerate(rest) if not is_predicate(operand))
    terms = [operand for operand in rest if not is_predicate(operand)]
    return result, rest[:first], terms, rest[first + len(terms) :]


def _add_up(
    threads: Threads, result: str, outs: list[str], terms: list[Values], ins: list[str]
) -> None:
    total = sum([*terms, *map(threads.read, ins)])
    threads.write(result, total)
    for earlier, carry in enumerate(outs):
        threads.write(carry, total >> 32 > earlier)


def _add(threads: Threads, flags: list[str], operands: list[str]) -> None:
    result, outs, terms, ins = _split(operands)
    _add_up(threads, result, outs, [threads.read(term) for term in terms], ins)


def _multiply_add(threads: Threads, flags: list[str], operands: list[str]) -> None:
    result, outs, (a, b, c), ins = _split(operands)
    product = (_number(threads, a, flags) * _number(threads, b, flags)).astype(np.uint64)
    if "WIDE" not in flags and "HI" not in flags:
        return _add_up(threads, result, outs, [product & WORD, threads.read(c)], ins)
    total = product + threads.read(c, 2) + sum(map(threads.read, ins))
    threads.write(result, total, 2) if "WIDE" in flags else threads.write(result, total >> 32)
    for carry in outs:
        threads.write(carry, total < product)
    return None


def _shift_add(threads: Threads, flags: list[str], operands: list[str]) -> None:
    result, outs, (a, b, *high, shift), ins = _split(operands)
    if "SX32" in flags:
        pair = _number(threads, a, []).astype(np.uint64)
    else:
        pair = threads.read(a) & WORD | (threads.read(high[0]) << 32 if high else 0)
    shifted = pair << threads.read(shift)
    part = shifted >> 32 if "HI" in flags else shifted & WORD
    _add_up(threads, result, outs, [part, threads.read(b)], ins)


def _funnel_shift(threads: Threads, flags: list[str], operands: list[str]) -> None:
    low, shift, high = (threads.read(operand) & WORD for operand in operands[1:])
    limit = 63 if {"U64", "S64"} & {*flags} else 32
    shift = shift & ((limit - 1) | 1) if "W" in flags else np.minimum(shift, limit)
    pair = high << 32 | low
    if "L" in flags:
        pair = pair << shift
    elif {"S32", "S64"} & {*flags}:
        pair = (pair.astype(np.int64) >> shift.astype(np.int64)).astype(np.uint64)
    else:
        pair = pair >> shift
    threads.write(operands[0], pair >> 32 if "HI" in flags else pair)


def _look_up(table: str, a: Values, b: Values, c: Values) -> Values:
    """Any function of three bits, given as its truth table, on each bit."""
    result = a & 0
    for row in range(8):
        if int(table, 0) >> row & 1:
            result = result | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (
                c if row & 1 else ~c
            )
    return result & WORD


def _logic(threads: Threads, flags: list[str], operands: list[str]) -> None:
    *is_nonzero, result, a, b, c, table, _ = operands
    value = _look_up(table, *map(threads.read, (a, b, c)))
    threads.write(result, value)
    for predicate in is_nonzero:
        threads.write(predicate, value != 0)


def _predicate_logic(threads: Threads, flags: list[str], operands: list[str]) -> None:
    threads.write(operands[0], _look_up(operands[5], *map(threads.read, operands[2:5])) & 1)


def _compare(threads: Threads, flags: list[str], operands: list[str]) -> None:
    a, b = (_number(threads, operand, flags) for operand in operands[2:4])
    holds = getattr(operator, flags[0].lower())(a, b)
    if "EX" in flags:  # The upper halves of 64-bit numbers. If they are equal, the lower decide.
        holds = np.where(a == b, threads.read(operands[5]) != 0, holds)
    other = threads.read(operands[4]) != 0
    combine = operator.and_ if "AND" in flags else operator.or_ if "OR" in flags else operator.xor
    threads.write(operands[0], combine(holds, other))
    threads.write(operands[1], combine(~holds, other))


def _select(threads: Threads, flags: list[str], operands: list[str]) -> None:
    a, b, condition = map(threads.read, operands[1:])
    threads.write(operands[0], np.where(condition != 0, a, b))


def _minimum_or_maximum(threads: Threads, flags: list[str], operands: list[str]) -> None:
    result, *summed, other, is_minimum = operands
    a = sum(map(threads.read, summed)) & WORD
    a = a.astype(np.int64) if "U32" in flags else a.astype(np.int32)
    b = _number(threads, other, flags)
    threads.write(
        result, np.where(threads.read(is_minimum) != 0, np.minimum(a, b), np.maximum(a, b))
    )


def _permute(threads: Threads, flags: list[str], operands: list[str]) -> None:
    low, selectors, high = (threads.read(operand) & WORD for operand in operands[1:])
    result = low & 0
    for i in range(4):
        selector = selectors >> 4 * i
        byte = (high << 32 | low) >> 8 * (selector & 7) & 0xFF
        result = result | np.where(selector & 8, (byte >> 7) * 0xFF, byte) << 8 * i
    threads.write(operands[0], result)


def _move(threads: Threads, flags: list[str], operands: list[str]) -> None:
    threads.write(operands[0], threads.read(operands[1]))


def _byte_shift(flags: list[str]) -> int:
    return next((8 * int(flag[1]) for flag in flags if flag.startswith("B")), 0)


def _pack_predicates(threads: Threads, flags: list[str], operands: list[str]) -> None:
    mask = threads.read(operands[3]) << _byte_shift(flags)
    bits = sum(threads.read(f"P{i}") << i for i in range(7)) << _byte_shift(flags)
    threads.write(operands[0], bits & mask | threads.read(operands[2]) & ~mask)


def _unpack_predicates(threads: Threads, flags: list[str], operands: list[str]) -> None:
    register, *byte = operands[1].split(".")
    for i in range(7):
        if int(operands[2], 0) >> i & 1:
            threads.write(f"P{i}", threads.read(register) >> i + _byte_shift(byte) & 1)


_ON_THREADS: dict[str, Operation] = {
    "IADD3": _add,
    "VIADD": _add,
    "IMAD": _multiply_add,
    "LEA": _shift_add,
    "SHF": _funnel_shift,
    "LOP3": _logic,
    "PLOP3": _predicate_logic,
    "ISETP": _compare,
    "SEL": _select,
    "VIMNMX": _minimum_or_maximum,
    "VIADDMNMX": _minimum_or_maximum,
    "PRMT": _permute,
    "P2R": _pack_predicates,
    "R2P": _unpack_predicates,
    **dict.fromkeys(["MOV", "R2UR", "S2R", "S2UR"], _move),
}
# An opcode that starts with U does the same once for a whole warp.
OPERATIONS = _ON_THREADS | {f"U{opcode}": function for opcode, function in _ON_THREADS.items()}
