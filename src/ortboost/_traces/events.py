"""Reading the events of an ONNX Runtime trace, in constant memory.

ONNX Runtime writes a JSON list with one event a line, always with the same spacing. Most
releases paste node names into it unescaped, so the file need not be valid JSON. Text in that
layout is cut between events, repaired and parsed a batch at a time. A trace that another tool has
rewritten is valid JSON already, and is loaded whole.
"""

import json
import os
import re
import warnings
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, TextIO

from ortboost._errors import OrtboostError

Event = dict[str, Any]

KERNEL_SUFFIX = "_kernel_time"

_BATCH_CHARACTERS = 1 << 18
_MAX_EVENT_CHARACTERS = 1 << 24
_EVENT_START = '\n{"cat" : "'
_NAME = re.compile(r'"name" :"(.*?)","args" : \{', re.DOTALL)
# A GPU kernel's event repeats the name of the node that launched it.
_PARENT_NAME = re.compile(rf'"parent_name" : "(.*?{KERNEL_SUFFIX})"')
_FIELDS = {"cat": str, "name": str, "ts": int, "dur": int}


def read_events(
    path: str | os.PathLike[str], advance: Callable[[int], None] | None = None
) -> Iterator[Event]:
    """Yield a trace's events in file order, with a warning at the end if it is cut off.

    Args:
        path: The trace.
        advance: Called with the number of characters read since the last call.

    Raises:
        OrtboostError: The file is not a trace, or is damaged before its last event.
    """
    with Path(path).open(encoding="utf-8-sig", errors="replace", newline="") as file:
        head = file.read(_BATCH_CHARACTERS)
        if _has_ort_layout(head):
            batches = _stream(head, file, path, advance)
        else:
            batches = iter([_load_whole(head, file, path)])
        count = 0
        for batch in batches:
            for event in batch:
                count += 1
                if fault := _fault(event):
                    raise _not_a_trace(path, f"event {count} {fault}")
                yield event


def is_cut_off(path: Path) -> bool:
    """Whether a trace that ONNX Runtime has just closed lacks its end, as on a full disk."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 8, 0))
        return not file.read().rstrip().endswith(b"\n]")


def _has_ort_layout(head: str) -> bool:
    """Whether a file, however short it was cut, opens as ONNX Runtime opens a trace."""
    opening = f"[{_EVENT_START}"
    return bool(head) and opening.startswith(head.replace("\r", "", 1)[: len(opening)])


def _not_a_trace(path: object, reason: str) -> OrtboostError:
    return OrtboostError(f"{path} is not an ONNX Runtime trace: {reason}")


def _fault(event: object) -> str | None:
    if not isinstance(event, dict):
        return "is not a JSON object"
    for field, kind in _FIELDS.items():
        if not isinstance(event.get(field), kind):
            return f"has no {'string' if kind is str else 'integer'} '{field}'"
    if not isinstance(event.get("args", {}), dict):
        return "has 'args' that are not a JSON object"
    return None


def _load_whole(head: str, file: TextIO, path: object) -> list[Event]:
    if not head.strip():
        raise OrtboostError(
            f"{path} is empty: ONNX Runtime writes a trace only when end_profiling() is called "
            "or the session is closed"
        )
    if not head.lstrip().startswith("["):
        raise _not_a_trace(path, "it does not start with a JSON list in UTF-8")
    try:
        events: list[Event] = json.loads(head + file.read())
    except (ValueError, RecursionError) as error:
        raise _not_a_trace(path, f"it is not valid JSON ({error})") from error
    return events


def _stream(
    head: str, file: TextIO, path: object, advance: Callable[[int], None] | None
) -> Iterator[list[Event]]:
    repair = _name_repairer(_has_escaped_names(head))
    line, unread, more = 1, head.removeprefix("["), head
    while more:
        if advance:
            advance(len(more))
        if (last_start := unread.rfind(_EVENT_START)) > 0:
            batch, unread = unread[:last_start], unread[last_start:]
            try:
                yield json.loads("[" + repair(batch).rstrip().removesuffix(",") + "]")
            except json.JSONDecodeError as error:
                where = line + error.lineno - 1
                raise OrtboostError(f"{path} is damaged at line {where}: {error.msg}") from error
            line += batch.count("\n")
        elif len(unread) > _MAX_EVENT_CHARACTERS:
            raise OrtboostError(f"{path} is damaged at line {line + 1}: the event does not end")
        more = file.read(_BATCH_CHARACTERS)
        unread += more

    last = repair(unread).lstrip()
    try:
        event, end = json.JSONDecoder().raw_decode(last)
    except json.JSONDecodeError:
        end = 0
    else:
        yield [event]
    if not last[end:].lstrip().startswith("]"):
        warnings.warn(f"{path} is cut off: reading only its complete events", stacklevel=3)


def _has_escaped_names(sample: str) -> bool:
    r"""Guess from a trace's start whether its writer escaped names, which it does not state.

    It matters for a name like `a\tb`, valid either way. The releases that escape write no fence
    events, and report memory use unless the arena is off.
    """
    names = set(_NAME.findall(sample))
    if '_fence_before"' in sample or any(_unescape(name) is None for name in names):
        return False
    return '"mem_bytes_in_use"' in sample or any('\\"' in n or "\\\\" in n for n in names)


def _unescape(written: str) -> str | None:
    try:
        return str(json.loads(f'"{written}"'))
    except json.JSONDecodeError:
        return None


def _name_repairer(escaped: bool) -> Callable[[str], str]:
    """Make a function that turns the names in a piece of trace into valid JSON strings."""

    @cache
    def quote(written: str) -> str:
        return json.dumps((escaped and _unescape(written)) or written)

    def repair(text: str) -> str:
        text = _NAME.sub(lambda match: f'"name":{quote(match[1])},"args":{{', text)
        return _PARENT_NAME.sub(lambda match: f'"parent_name":{quote(match[1])}', text)

    return repair
