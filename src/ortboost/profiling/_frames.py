"""Traces as pandas tables."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, Any

from ortboost._extras import needs_extra
from ortboost._traces.events import Event, read_events

if TYPE_CHECKING:
    from pandas import DataFrame

_NODE_EVENT = re.compile(r"(.*)_(kernel_time|fence_before|fence_after)", re.DOTALL)
_SHAPE_COLUMNS = ["args_input_type_shape", "args_output_type_shape"]
_FLOAT_CODES = {"float": "F", "double": "D", "float16": "H"}
_INTEGER_TYPE = re.compile(r"([iu])i?nt(\d+)")


def js_profile_to_dataframe(
    filename: str | os.PathLike[str],
    as_df: bool = True,
    first_it_out: bool = False,
    agg: bool = False,
    agg_op_name: bool = False,
    with_shape: bool = False,
) -> Any:
    """Read the trace that ONNX Runtime's profiler wrote, with one row for each event.

    Each key `k` of an event's `args` becomes `args_k`. So `args_op_name` is the operator type,
    while `op_name` is the node's name. A trace that is cut off gives its complete events and a
    warning.

    Args:
        filename: The trace.
        as_df: If false, return the rows as a list of dicts and ignore the other options.
        first_it_out: See `post_process_df_profile`, as for the options after it.

    Raises:
        ValueError: The file is not a trace.
    """
    if not as_df:
        return [_flatten(event) for event in read_events(filename)]
    with needs_extra("plot"):
        import pandas as pd

    rows = [_flatten(event) for event in read_events(filename)]
    columns = None if rows else ["cat", "pid", "tid", "dur", "ts", "ph", "name"]
    frame = pd.DataFrame(rows, columns=columns)
    return post_process_df_profile(frame, first_it_out, agg, agg_op_name, with_shape)


def post_process_df_profile(
    df: DataFrame,
    first_it_out: bool = False,
    agg: bool = False,
    agg_op_name: bool = True,
    with_shape: bool = False,
) -> DataFrame:
    """Add the columns `event_name` and `iteration` to a copy of a table of events.

    `iteration` counts the `SequentialExecutor::Execute` rows so far, from 0. ONNX Runtime writes
    one after the nodes of each run or subgraph, so the first run's nodes are in iteration -1.

    Args:
        df: The rows of `js_profile_to_dataframe(as_df=False)`.
        first_it_out: Add the column `it==0`, which is 1 up to iteration 0 and 0 afterwards.
        agg: Sum `dur` over each kind of event.
        agg_op_name: With `agg`, sum for each operator type and not for each node.
        with_shape: Keep input and output shapes, as text like `F[3x10]+I64`.
    """
    df = df.copy()
    df["event_name"] = df["name"].map({name: _event_name(name) for name in df["name"].unique()})
    df["iteration"] = (df["name"] == "SequentialExecutor::Execute").astype("int64").cumsum() - 1
    if first_it_out:
        df["it==0"] = (df["iteration"] <= 0).astype("int64")
    if with_shape:
        for column in _SHAPE_COLUMNS:
            df[column] = df[column].map(_format_shapes) if column in df else ""
    else:
        df = df.drop(columns=_SHAPE_COLUMNS, errors="ignore")
    if not agg:
        return df

    wanted = {
        "it==0": first_it_out,
        "cat": True,
        "args_node_index": not agg_op_name,
        "args_op_name": True,
        "args_provider": True,
        "event_name": True,
        "args_input_type_shape": with_shape,
    }
    keys = [key for key in wanted if wanted[key]]
    for key in keys:
        df[key] = df[key].where(df[key].notna(), "") if key in df else ""
    return df.groupby(keys)[["dur"]].sum()


def _flatten(event: Event) -> Event:
    for key, value in event.pop("args", {}).items():
        event[f"args_{key}"] = value
    if match := _NODE_EVENT.fullmatch(event["name"]):
        event["op_name"] = match[1]
    return event


def _event_name(name: str) -> str:
    match = _NODE_EVENT.fullmatch(name)
    return match[2] if match else name


def _format_shapes(shapes: object) -> str:
    if isinstance(shapes, str):
        return shapes
    return "+".join(map(_format_shape, shapes)) if isinstance(shapes, list) else ""


def _format_shape(entry: dict[str, list[int]]) -> str:
    if len(entry) != 1:
        raise ValueError(f"a shape must have exactly one element type, not {entry!r}")
    [(element_type, dimensions)] = entry.items()
    integer = _INTEGER_TYPE.fullmatch(element_type)
    code = "".join(integer.groups()).upper() if integer else element_type
    code = _FLOAT_CODES.get(element_type, code)
    return f"{code}[{'x'.join(map(str, dimensions))}]" if dimensions else code
