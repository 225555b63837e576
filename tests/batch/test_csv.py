import csv
import gzip
import io
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from catboost import CatBoostRegressor
from tables import echo

CLEAN = "id,a,b\n007,1.5,2\n#8,,4\n'9,-5,6\n"
RESULT = {"id": ["007", "#8", "'9"], "y_0": [1.5, None, -5], "y_1": [2, 4, 6]}
MANY = "x,1,2\n" * 70_000


@pytest.fixture
def predict(command):
    onnx.save(echo("float[N, 2]"), "model.onnx")

    def run(content, *options, name="rows.csv"):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        command("predict", "model.onnx", name, "-o", "out.parquet", *options)
        columns = pq.read_table("out.parquet").to_pydict()
        return {name: [v if v == v else None for v in values] for name, values in columns.items()}

    return run


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("2\n", "2\n   \n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("id,a,b", '\ufeff"ID",A ,B'),
        ",id,a,b\n0,007,1.5,2\n1,#8,,4\n2,'9,-5,6",
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(predict, content):
    assert predict(content, "--keep", "id") == RESULT


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("Report, final, v2\n\n" + CLEAN.replace(",", ";"), "the header is on line 3"),
        ("sep=,\n" + CLEAN, "the header is on line 2"),
        (CLEAN + ",,\n,,\n", "left out 2 rows of empty cells at the end"),
    ],
)
def test_lines_that_are_left_out_are_announced(predict, content, warning):
    with pytest.warns(UserWarning, match=warning):
        assert predict(content, "--keep", "id") == RESULT


def test_an_empty_row_among_others_keeps_its_place(predict):
    with pytest.warns(UserWarning, match="took 1 row of empty cells as missing values"):
        assert predict("1,2\n,\n3,4\n") == {"y_0": [1, None, 3], "y_1": [2, None, 4]}


def test_file_names(predict):
    Path("rows1.CSV").write_text("id,a,b\nother,0,0\n")
    assert predict(CLEAN, "--keep", "id", name="rows[1].CSV") == RESULT
    assert predict(gzip.compress(CLEAN.encode()), "--keep", "id", name="rows.csv.gz") == RESULT


@pytest.mark.parametrize("damage", ["flipped", "cut", "checksum", "not packed"])
def test_a_damaged_gzip_file_is_refused(predict, damage):
    packed = bytearray(gzip.compress(CLEAN.encode(), compresslevel=0))
    assert predict(bytes(packed), "--keep=id", name="rows.CSV.GZ") == RESULT
    packed[{"flipped": packed.index(b"1.5"), "checksum": -6}.get(damage, 4)] ^= 2
    content = {"cut": packed[:-4], "not packed": CLEAN.encode()}.get(damage, packed)
    with pytest.raises(ValueError, match=r"^rows\.csv\.gz: is damaged, or is not gzip"):
        predict(bytes(content), "--keep=id", name="rows.csv.gz")


def test_other_compressions(predict):
    packed = pa.compress(CLEAN.encode(), "zstd", asbytes=True)
    assert predict(packed, "--keep=id", name="rows.csv.zst") == RESULT
    with pytest.raises(ValueError, match="is damaged, or is not zstd"):
        predict(packed[:-3], "--keep=id", name="rows.csv.zst")
    with pytest.raises(ValueError, match=r"unpack this \.bz2 file first"):
        predict(b"BZh", name="rows.csv.bz2")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("sign", [";", "\t", "|", " "])
def test_one_column_of_text_keeps_its_rows_whatever_its_cells_hold(predict, sign):
    onnx.save(echo("string[N, 1]"), "model.onnx")
    cells = [f"a{sign}b", f"c{sign}d", f"e{sign}f"]
    assert predict("\n".join(["text", *cells]), "--header") == {"y": cells}
    assert predict("\n".join(["x", *cells])) == {"y": cells}
    assert predict("\n".join(cells), "--no-header") == {"y": cells}
    cells = [f"{cell}{sign}z" for cell in cells]
    content = "id,text\n" + "".join(f"1,{cell}\n" for cell in cells)
    assert predict(content, "--keep=id") == {"id": ["1"] * 3, "y": cells}


def test_a_title_is_still_left_out_if_the_model_finds_its_name_below_it(predict):
    onnx.save(echo("string[N, 1]"), "model.onnx")
    with pytest.warns(UserWarning, match="the header is on line 2"):
        assert predict("Report\nid;x\n1;Oslo\n2;Rome\n") == {"y": ["Oslo", "Rome"]}


@pytest.mark.filterwarnings("error")
def test_missing_values_as_r_writes_them(predict):
    content = '"","id","a","b"\n"1","NA",1.5,NA\n"2","DE",NA,?\n'
    with pytest.raises(ValueError, match=r"holds 'NA', .*: pass --na-values NA if that means"):
        predict(content, "--keep=id")
    expected = {"id": ["NA", "DE"], "y_0": [1.5, None], "y_1": [None, None]}
    assert predict(content, "--keep=id", "--na-values=NA,?") == expected
    assert predict("1,NA\n2,3\n", "--na-values=NA") == {"y_0": [1, 2], "y_1": [None, 3]}
    assert predict("a;b\n1,5;NA\n", "--na-values=NA", "--decimal-comma")["y_1"] == [None]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("how", "options"),
    [
        ({}, []),
        ({"fmt": "%g", "delimiter": "\t"}, []),
        ({"delimiter": ",", "header": "a,b"}, ["--columns=a,b"]),
        ({"header": "a b", "comments": ""}, ["--columns=a,b"]),
    ],
)
def test_files_of_numpys_savetxt(predict, how, options):
    np.savetxt(saved := io.BytesIO(), [[1.5, -2], [np.nan, 4]], **how)
    assert predict(saved.getvalue(), *options, name="x.txt") == {"y_0": [1.5, None], "y_1": [-2, 4]}


@pytest.mark.parametrize("content", ["# a b\n1 2\n3 4\n", "  1.0   2.0\n 13.0   4.0\n"])
def test_spaces_that_cannot_be_read_are_named_as_the_cause(predict, content):
    with pytest.raises(ValueError, match=r"[sS]paces separate cells.*save the file with commas"):
        predict(content)


def test_options_settle_what_is_ambiguous(predict):
    assert predict("0,1\n5,6\n", "--header") == {"y_0": [5], "y_1": [6]}
    assert predict("0,1\n5,6\n", "--no-header") == {"y_0": [0, 5], "y_1": [1, 6]}
    assert predict("a;b\n1,5;2,5\n3,5;4,5\n", "--decimal-comma")["y_0"] == [1.5, 3.5]
    assert predict('"a, b",c\n1,2\n', "--columns", 'c,"a, b"') == {"y_0": [2], "y_1": [1]}
    with pytest.raises(ValueError, match=r"'1\.500', which is not a number with a decimal comma"):
        predict("a;b\n1,5;1.500\n", "--decimal-comma")


def test_decimal_commas_are_not_taken_for_separators(predict):
    as_r_writes_it = '"";"a";"b"\n"1";1,5;2\n"2";4;1e-01\n'
    with pytest.raises(ValueError, match="pass --decimal-comma"):
        predict(as_r_writes_it)
    assert predict(as_r_writes_it, "--decimal-comma")["y_0"] == [1.5, 4]
    assert predict("1,5;2,5\n4,5;1,5\n", "--decimal-comma", "--no-header")["y_0"] == [1.5, 4.5]


def test_a_first_row_of_missing_values_is_not_lost(predict):
    onnx.save(echo("float[N, 1]"), "model.onnx")
    with pytest.raises(ValueError, match="could be a header or a row of missing values"):
        predict("NA\n1\n2\n", "--na-values=NA")
    assert predict("NA\n1\n2\n", "--na-values=NA", "--no-header") == {"y": [None, 1, 2]}


@pytest.mark.parametrize("options", [[], ["--header"]])
def test_a_header_without_a_name_for_rs_row_names_is_no_title(predict, options):
    with pytest.raises(ValueError, match=r"row\.names = FALSE"):
        predict("a\tb\nx\t1.5\t2\ny\t4\t5\nz\t6\t7\n", "--keep=x", *options)


@pytest.mark.filterwarnings("error")
def test_cells_that_catboost_may_know_as_numbers_are_announced(command):
    rows = pd.DataFrame({"shop": [7, 101] * 5, "vip": [True] * 5 + [False] * 5})
    model = CatBoostRegressor(2, cat_features=list(rows), verbose=0, allow_writing_files=False)
    model.fit(rows, np.arange(10)).save_model("model.cbm")
    for types, cell in (({}, "True"), ({"shop": float, "vip": int}, r"7\.0")):
        rows.astype(types).to_csv("rows.csv")
        with pytest.warns(UserWarning, match=f"CatBoost gets '{cell}' in column"):
            command("predict", "model.cbm", "rows.csv", "-o", "out.parquet")
    rows.astype(int).to_csv("rows.csv")
    command("predict", "model.cbm", "rows.csv", "-o", "out.parquet")
    np.testing.assert_allclose(pq.read_table("out.parquet")[0], model.predict(rows))


def test_names_may_come_one_to_a_line_and_one_may_be_a_word_for_a_number(predict):
    assert predict("true,b\n1,2\n", "--columns", "b\ntrue\n") == {"y_0": [2], "y_1": [1]}


@pytest.mark.filterwarnings("error")
def test_a_header_above_text_is_announced_unless_a_name_confirms_it(predict):
    onnx.save(echo("string[N]"), "model.onnx")
    with pytest.warns(UserWarning, match="starts with 'Oslo' as the header: pass --no-header"):
        assert predict("Oslo\nRome\n") == {"y": ["Rome"]}
    assert predict("Oslo\nRome\n", "--no-header") == {"y": ["Oslo", "Rome"]}
    assert predict("city\nRome\n", "--header") == predict("x\nRome\n") == {"y": ["Rome"]}


def test_a_header_alone_gives_no_rows(predict):
    assert predict("id,a,b\n", "--keep", "id") == {"id": [], "y_0": [], "y_1": []}


def test_a_late_quote_is_still_a_quote(predict):
    ids = predict(f'id,a,b\n{MANY}"two,\n""lines""",1,2\n', "--keep", "id")["id"]
    assert ids == ["x"] * 70_000 + ['two,\n"lines"']


BAD_FILES = {
    "is empty": "",
    "line 3 has fewer cells than the first row's 3: 'y,1'": "id,a,b\nx,1,2\ny,1\nz,1,2\n",
    "line 3 has more cells": "id,a,b\nx,1,2\ny,1,2,3\n",
    "line 2 has more cells": "id,a,b\nx,1,2,3\ny,1,2,3\n",
    "line 70,002 has more cells": f"id,a,b\n{MANY}y,1,2,3\n",
    "line 70,002 has a quote that is not closed": f'id,a,b\n{MANY}y,1,"2\nz,1,2\n',
    "has a quote that is not closed": 'id,a,b\n"x,1,2\ny,1,2\n',
    "A backslash escapes no quote": 'id,a,b\n"x \\"y\\" z",1,2\nw,1,2\n',
    "row 70,001 of column 'b' holds 'n/a', which is not a number": f"id,a,b\n{MANY}y,1,n/a\n",
    "row 1 of column 'a' holds '1,5'.* --decimal-comma": "id;a;b\nx;1,5;2\n",
    "there is no column 'id'; the columns are 'key', 'a', 'b'": "key,a,b\nx,1,2\n",
    "2 columns are called 'a'": "id,a,a\nx,1,2\n",
    "the model takes 2 columns, but 3 would feed it": "id,a,b,c\nx,1,2,3\n",
    "remove any title above": "Report,,\n,,\n" + CLEAN,
    "line 1 could be a header or a row": "x,1,NA\ny,2,3\nz,4,5\n",
    "line 3 could be a header or a row": "id,a\nk,2\nx,y,5\nz,7,8\nz,7,8\n",
    "line 1 could be a header or a row, since it holds the number inf": "inf,NaN\n1,2\n3,4\n",
    "line 1 could be a header or a row, since it holds the number TRUE": "TRUE,\n1,2\n3,4\n",
    "is empty$": "\ufeff",
    "has a line of over 2 MB": f"id,a,b\n{'x' * 3_000_000},1,2\ny,3,4\n",
    "mixes two kinds of line end": "id,a,b\r\nx,1,2\ny,1,2\r\n",
    "is not UTF-8": CLEAN.encode("utf-16"),
    "line 70,002 is not UTF-8": f"id,a,b\n{MANY}é,1,2\n".encode("cp1252"),
}


@pytest.mark.filterwarnings("ignore:.*empty cells")
@pytest.mark.parametrize("message", BAD_FILES)
def test_a_bad_file_is_named_with_the_cause_and_nothing_is_written(predict, message):
    with pytest.raises(ValueError, match=rf"^rows\.csv: .*{message}[^\n]*$"):
        predict(BAD_FILES[message], "--keep", "id")
    assert sorted(path.name for path in Path().iterdir()) == ["model.onnx", "rows.csv"]


def test_spaces_around_a_text_feature_are_announced(command):
    onnx.save(echo("string[N]"), "model.onnx")
    Path("rows.csv").write_text("n, x\n1, Oslo\n")
    with pytest.warns(UserWarning, match="column 'x' has spaces around its text, as in ' Oslo'"):
        command("predict", "model.onnx", "rows.csv", "-o", "out.csv")


def test_formulas_are_escaped_in_csv_output_alone(predict, command):
    formulas, harmless = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1"], ["-5", "+1e3", "a=b", "007"]
    content = "=id,a,b\n" + "".join(f"{cell},-1,2\n" for cell in formulas + harmless)
    assert predict(content, "--keep", "=id")["=id"] == formulas + harmless
    command("predict", "model.onnx", "rows.csv", "-o", "out.csv", "--keep", "=id")
    header, *rows = csv.reader(Path("out.csv").read_text().splitlines())
    assert header == ["'=id", "y_0", "y_1"]
    assert rows == [[cell, "-1", "2"] for cell in [f"'{f}" for f in formulas] + harmless]
