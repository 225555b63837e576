"""Folders and Parquet files, as Arrow, Spark, Hive and pandas write them."""

import gzip
from datetime import datetime
from pathlib import Path

import onnx
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
from tables import echo, write

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def model(tmp_path):
    onnx.save(echo("float[N, 1]"), tmp_path / "model.onnx")


def put(path, content=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content)


def test_parts_and_partitions_are_read_in_the_order_of_their_numbers(scores):
    table = pa.table({"a": range(144), "month": [1 + row // 12 for row in range(144)]})
    how = {"format": "parquet", "preserve_order": True, "max_rows_per_group": 1}
    pyarrow.dataset.write_dataset(table, "parts", max_rows_per_file=12, **how)
    hive = {"partitioning": ["month"], "partitioning_flavor": "hive"}
    pyarrow.dataset.write_dataset(table, "months", max_rows_per_file=12, **hive, **how)
    for folder in ("parts", "months"):
        assert scores(folder, "--keep=month")["y"] == list(range(144))


@pytest.mark.parametrize(
    ("marker", "name"),
    [
        ("_delta_log/00000000000000000000.json", "Delta Lake"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("base_0000002_v0000019/_orc_acid_version", "transactional Hive"),
        ("delta_0000001_0000001_0000/_orc_acid_version", "transactional Hive"),
    ],
)
@pytest.mark.parametrize("named", ["lake", "lake/table", "lake/table/data/day=1"])
def test_a_table_format_with_deleted_files_is_refused_by_name(scores, marker, name, named):
    write("lake/table/data/day=1/part-0.parquet", {"a": [1]})
    put(f"lake/table/{marker}")
    with pytest.raises(ValueError, match=f"table is an? {name} table"):
        scores(named)


@pytest.mark.parametrize("name", ["df.parquet.gzip", "df.parq", "000000_0", "data.bin", "É [1].PQ"])
def test_parquet_is_known_by_its_content(scores, name):
    write(name, {"a": [1]}, compression="gzip")
    assert scores(name) == {"y": [1]}


def test_other_files_in_a_folder_are_left_out_but_a_damaged_part_is_not(scores):
    write("rows/000000_0", {"a": [1]})
    for name in ("README", "readme.txt", "notes.md", "_SUCCESS", ".000000_0.crc"):
        put(f"rows/{name}", "text")
    assert scores("rows") == {"y": [1]}
    put("rows/more.csv", "a\n2\n")
    with pytest.warns(UserWarning, match=r"left out what is not Parquet: 'more\.csv'"):
        assert scores("rows") == {"y": [1]}
    for damaged in ("000001_0", "b.snappy.parquet"):
        put(f"rows/{damaged}", "\0" * 20)
        with pytest.raises(ValueError, match=f"{damaged}: cannot be read as Parquet"):
            scores("rows")
        Path("rows", damaged).unlink()


def test_a_folder_of_another_format_names_its_files(scores):
    put("rows/part-0.orc", "ORC")
    with pytest.raises(ValueError, match=r"holds no Parquet or CSV files, only 'part-0\.orc'"):
        scores("rows")


def test_a_page_whose_checksum_fails_is_refused(scores):
    plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    write(path := Path("rows.parquet"), {"a": [0x01020304]}, write_page_checksum=True, **plain)
    path.write_bytes(path.read_bytes().replace(b"\4\3\2\1", b"\5\3\2\1"))
    with pytest.raises(ValueError, match=r"rows\.parquet: cannot be read as Parquet: .*checksum"):
        scores(path)


@pytest.mark.parametrize("header", ["id;a\n", ""])
def test_a_folder_of_csv_files_as_spark_writes_it(scores, header):
    put("rows/day=1/part-0.csv")
    put("rows/day=1/part-2.csv", f"{header}7;1\n8;2\n")
    put("rows/day=1/part-10.csv", f"{header}9;3\n")
    put("rows/day=2/part-0.csv", header)
    put("rows/day=2/part-1.csv", f"{header}x;4\n")
    put("rows/README.txt", "text")
    key = "id" if header else "column1"
    expected = {key: ["7", "8", "9", "x"], "day": ["1", "1", "1", "2"], "y": [1, 2, 3, 4]}
    assert scores("rows", f"--keep={key},day") == expected


def test_a_csv_file_without_the_first_files_header_is_refused(scores):
    put("rows/1.csv", "a\n1\n")
    put("rows/2.csv", "2\n3\n")
    with pytest.raises(ValueError, match=r"2\.csv: there is no column 'a'"):
        scores("rows")


def test_a_csv_file_without_a_header_must_be_as_wide_as_the_first(scores):
    put("rows/1.csv", "1\n2\n")
    put("rows/2.csv", "70,3\n")
    with pytest.raises(ValueError, match=r"2\.csv: has 2 columns, but .*1\.csv has 1"):
        scores("rows")


def test_a_compressed_part_may_be_empty(scores):
    Path("rows").mkdir()
    Path("rows/part-0.csv.gz").write_bytes(gzip.compress(b""))
    Path("rows/part-1.csv.gz").write_bytes(gzip.compress(b"1\n2\n"))
    assert scores("rows") == {"y": [1, 2]}


def test_files_that_databricks_has_replaced_are_refused(scores):
    write("rows/old.parquet", {"a": [1]})
    write("rows/new.parquet", {"a": [2]})
    put("rows/_committed_42", 'v1\n{"added":["new.parquet"],"removed":["old.parquet"]}')
    with pytest.raises(ValueError, match=r"has replaced, as _committed_42 says: 'old\.parquet'\."):
        scores("rows")
    Path("rows/old.parquet").unlink()
    assert scores("rows") == {"y": [2]}


def test_sparks_far_dates_are_kept(scores):
    ends = [datetime(9999, 12, 31), datetime(1, 1, 1), datetime(2024, 5, 6, 7, 8, 9, 123456)]
    how = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    write("rows.parquet", {"end": ends, "a": [1, 2, 3]}, **how)
    assert scores("rows.parquet", "--keep=end")["end"] == ends


def categories(values, codes="int8"):
    return pa.array(values).dictionary_encode().cast(pa.dictionary(codes, pa.string()))


MANY = [f"shop {number}" for number in range(300)]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (pa.nulls(1), ["b"], [None, "b"]),
        (pa.nulls(1, pa.float64()), ["b"], [None, "b"]),
        ([7], pa.nulls(1, pa.string()), [7, None]),
        (categories(["a"]), categories(MANY, "int16"), ["a", *MANY]),
        (categories(["a"]), ["b"], ["a", "b"]),
        (pa.array([1], pa.int8()), [2**40], [1, 2**40]),
        ([1], [2.5], [1, 2.5]),
        ([1], ["007"], ["1", "007"]),
    ],
)
def test_a_kept_column_gets_one_type_for_the_whole_folder(scores, first, second, expected):
    for name, column in (("1", first), ("2", second)):
        write(f"rows/{name}.parquet", {"key": column, "a": [0] * len(column)})
    assert scores("rows", "--keep=key")["key"] == expected


def test_a_text_feature_may_have_any_type_in_a_file_where_it_is_all_null(scores):
    onnx.save(echo("string[N, 1]"), "model.onnx")
    write("rows/1.parquet", {"x": pa.nulls(1, pa.float64())})
    write("rows/2.parquet", {"x": ["b"]})
    assert scores("rows") == {"y": ["", "b"]}


def test_a_named_range_index_can_be_kept_if_it_describes_the_file(scores):
    index = pd.RangeIndex(10, 140_010, 2, name="id")
    frame = pd.DataFrame({"a": range(len(index))}, index)
    frame.to_parquet("rows.parquet")
    assert scores("rows.parquet", "--keep=id") == {"id": list(index), "y": list(frame["a"])}
    assert list(scores("rows.parquet")) == ["y"]
    pq.write_table(pa.table(frame)[5:], "cut.parquet")
    with pytest.raises(ValueError, match="there is no column 'id'"):
        scores("cut.parquet", "--keep=id")
