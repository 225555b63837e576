import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st
from traced_models import AWKWARD_NAMES, chain, control_flow, record

from ortboost._traces import events as reader
from ortboost._traces.events import read_events
from ortboost.profiling import js_profile_to_dataframe

pytestmark = pytest.mark.oldest_ort


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    return record(control_flow(), tmp_path_factory.mktemp("trace"))


def kernel_names(path):
    rows = js_profile_to_dataframe(path, as_df=False)
    return [row["op_name"] for row in rows if row["name"].endswith("_kernel_time")]


@pytest.mark.parametrize("batch", [100, 5000, 1 << 18])
def test_events_equal_the_standard_parsers_whatever_the_batch(trace, monkeypatch, batch):
    monkeypatch.setattr(reader, "_BATCH_CHARACTERS", batch)
    progress = []
    assert list(read_events(trace, progress.append)) == json.loads(trace.read_text())
    assert sum(progress) == trace.stat().st_size


@pytest.mark.parametrize("names", [AWKWARD_NAMES, *([name] for name in AWKWARD_NAMES)], ids=ascii)
def test_names_come_back_intact(tmp_path, names):
    assert kernel_names(record(chain(names), tmp_path, runs=2)) == names * 2


def test_names_come_back_intact_without_the_memory_arena(tmp_path):
    trace = record(chain(AWKWARD_NAMES), tmp_path, runs=1, enable_cpu_mem_arena=False)
    assert kernel_names(trace) == AWKWARD_NAMES


@pytest.mark.parametrize("name", ['say "hi"', "C:\\temp\\new", "tab\there"])
def test_releases_with_neither_fences_nor_escapes(tmp_path, name):
    """ONNX Runtime 1.26 writes such events; the second is what a GPU adds."""
    fields = '"pid" :1,"tid" :1,"dur" :5,"ts" :9,"ph" : "X"'
    (tmp_path / "t.json").write_text(
        f'[\n{{"cat" : "Node",{fields},"name" :"{name}_kernel_time","args" : {{}}}},\n'
        f'{{"cat" : "Kernel",{fields},"name" :"gemm","args" : '
        f'{{"parent_name" : "{name}_kernel_time","stream" : "7"}}}}\n]\n'
    )
    node, kernel = read_events(tmp_path / "t.json")
    assert node["name"] == kernel["args"]["parent_name"] == f"{name}_kernel_time"


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.rstrip(),
        lambda text: json.dumps(json.loads(text)),
        lambda text: json.dumps(json.loads(text), indent=2, sort_keys=True),
    ],
    ids=["crlf", "bom", "no final newline", "one line", "indented"],
)
@pytest.mark.filterwarnings("error")
def test_a_trace_saved_again_reads_the_same(trace, tmp_path, save):
    (tmp_path / "t.json").write_bytes(save(trace.read_text()).encode())
    assert list(read_events(tmp_path / "t.json")) == json.loads(trace.read_text())


@given(data=st.data())
def test_a_trace_cut_anywhere_gives_its_complete_events(trace, data):
    text = trace.read_text()
    end = text.rindex("]")
    length = data.draw(st.integers(1, 20) | st.integers(1, end) | st.integers(end - 20, end))
    cut = trace.with_name("cut.json")
    cut.write_text(text[:length])
    lines = zip(text.split("\n")[1:], text[:length].split("\n")[1:], strict=False)
    complete = sum(whole[0] == "{" and kept.startswith(whole.rstrip(",")) for whole, kept in lines)
    with pytest.warns(UserWarning, match="cut off"):
        assert list(read_events(cut)) == json.loads(text)[:complete]


def test_damage_in_the_middle_names_its_line(trace, tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_BATCH_CHARACTERS", 3000)
    lines = trace.read_text().split("\n")
    lines[39] = lines[39].replace('"dur" :', '"dur" ;')
    (tmp_path / "t.json").write_text("\n".join(lines))
    with pytest.raises(ValueError, match="damaged at line 40"):
        list(read_events(tmp_path / "t.json"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty.*end_profiling"),
        (b"name,dur\nAdd,3\n", "does not start with a JSON list"),
        (b'{"traceEvents": []}', "does not start with a JSON list"),
        (bytes(range(255, 0, -1)), "does not start with a JSON list"),
        (b"[1, 2]", "event 1 is not a JSON object"),
        (b'[{"name": "Add"}]', "event 1 has no string 'cat'"),
        (b'[{"cat": "", "name": "", "ts": 1, "dur": "3"}]', "event 1 has no integer 'dur'"),
        (b"[section]\nkey = 1\n", "not valid JSON.*line 1"),
        (b"[" * 100_000, "not valid JSON"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_any_other_file_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "t.json").write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        list(read_events(tmp_path / "t.json"))


def test_memory_does_not_grow_with_the_trace(trace, tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_BATCH_CHARACTERS", 1 << 13)
    events = trace.read_text().strip("[]\n")
    long = tmp_path / "long.json"
    long.write_text("[\n" + ",\n".join([events] * 50) + "\n]\n")
    tracemalloc.start()
    count = sum(1 for _ in read_events(long))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 50 * len(json.loads(trace.read_text()))
    assert peak < long.stat().st_size / 4
