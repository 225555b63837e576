"""Files as users save them are read, and all others get an error of one line that says why."""

import bz2
import gzip
import json
import lzma
import pickle
import re
import struct
import zlib

import numpy as np
import pytest
from trainer_corpus import FOLDER

from ortboost import OrtboostError
from ortboost._convert.boosters import is_trainer_file, read_trainer_file

XGBOOST_JSON = (FOLDER / "xgboost_categories/model.json").read_bytes()
XGBOOST_UBJSON = (FOLDER / "xgboost_categories/model.ubj").read_bytes()
LIGHTGBM = (FOLDER / "lightgbm_categories/model.txt").read_bytes()
CATBOOST_JSON = (FOLDER / "catboost_ctr_combinations/model.json").read_bytes()
CATBOOST_BINARY = (FOLDER / "catboost_ctr_combinations/model.cbm").read_bytes()

TEXTS = {"xgboost_json": XGBOOST_JSON, "lightgbm": LIGHTGBM, "catboost_json": CATBOOST_JSON}
FORMATS = TEXTS | {"xgboost_ubjson": XGBOOST_UBJSON, "catboost_binary": CATBOOST_BINARY}
UBJSON_START = b"{i\7learner"


def read(content, **options):
    return read_trainer_file(content, name="my model", **options)


def refusal(content, **options):
    with pytest.raises(OrtboostError) as error:
        read(content, **options)
    assert re.fullmatch("cannot read my model: [ -~]{1,250}", str(error.value))
    return str(error.value)


def changed(content, old, new):
    assert old in content
    return content.replace(old, new, 1)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace(b"\n", b"\r\n") + b"\r\n",
        lambda text: text.replace(b"\n", b"\r\r\n"),
        lambda text: text.replace(b"\n", b"\r"),
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: b"\n " + text.replace(b"\n", b" \n") + b"\n\n",
        lambda text: text.rstrip(),
    ],
    ids=["windows", "windows_twice", "old_mac", "byte_order_mark", "blanks", "no_last_line_end"],
)
@pytest.mark.parametrize("form", TEXTS)
def test_text_as_editors_save_it(form, resave):
    assert is_trainer_file(resave(TEXTS[form]))
    assert read(resave(TEXTS[form])).encode() == read(TEXTS[form]).encode()


@pytest.mark.parametrize("form", ["xgboost_json", "catboost_json"])
def test_json_that_another_program_wrote_again(form):
    reversed_keys = json.loads(TEXTS[form], object_pairs_hook=lambda pairs: dict(pairs[::-1]))
    content = json.dumps(reversed_keys, indent=4).encode()
    assert is_trainer_file(content)
    assert read(content).encode() == read(TEXTS[form]).encode()


def test_xgboosts_numbers_are_rounded_once():
    """The float64 that is nearest to this lies exactly between two float32."""
    content = (FOLDER / "xgboost_poisson/model.json").read_bytes()
    content = re.sub(rb'("split_conditions":\[)[^,]*', rb"\g<1>7.038531E-26", content, count=1)
    thresholds = read(content).thresholds()[1].astype(np.float32)
    assert 0x15AE43FD in thresholds.view(np.uint32)


@pytest.mark.parametrize("form", FORMATS)
def test_a_cut_file_is_refused(form):
    content = FORMATS[form].rstrip() if form in TEXTS else FORMATS[form]
    # Here, the file is just what LightGBM writes where there is no Python.
    whole = b"end of parameters"
    for size in [*range(30, len(content), 101), *range(len(content) - 400, len(content))]:
        if not content[:size].rstrip().endswith(whole):
            assert "is cut or damaged" in refusal(content[:size])


@pytest.mark.parametrize("form", FORMATS)
def test_a_damaged_file_is_read_or_refused(form):
    rng, errors = np.random.default_rng(0), set()
    for _ in range(500):
        content = np.frombuffer(FORMATS[form], np.uint8).copy()
        content[rng.integers(len(content), size=3)] = rng.choice(list(b'\0\x7f\xff-09"[ '), 3)
        try:
            read(content.tobytes())
        except OrtboostError as error:
            errors.add(str(error))
    assert len(errors) > 5
    assert all(re.fullmatch("[ -~]{1,250}", error) for error in errors)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("the file was unpickled",)


OLD_BINARY = bytes(136) + b"".join(
    struct.pack("<Q", len(name)) + name for name in (b"binary:logistic", b"gbtree")
)
ADVICE = {
    **{
        f"pickle_{protocol}": (pickle.dumps(Trap(), protocol), "load it in Python and pass the")
        for protocol in range(2, 6)
    },
    **{
        module.__name__: (module.compress(pickle.dumps(Trap())), "If joblib wrote it")
        for module in (zlib, gzip, bz2, lzma)
    },
    "pickle_0": (b"ccopy_reg\n_reconstructor\n", "a pickle"),
    "utf_16": (LIGHTGBM.decode().encode("utf-16"), "UTF-16"),
    "old_binary": (OLD_BINARY, "XGBoost's old binary format"),
    "xgboost_text_dump": (b"booster[0]:\n0:[f0<0.5] yes=1,no=2,missing=1\n", "Use save_model"),
    "xgboost_json_dump": (b'[\n  { "nodeid": 0, "leaf": 0.5 }\n]', "Use save_model"),
    "lightgbm_dump": (b'{"name": "tree", "version": "v4"}', "Use save_model"),
}


@pytest.mark.parametrize("kind", ADVICE)
def test_files_that_need_another_step(kind):
    content, advice = ADVICE[kind]
    assert is_trainer_file(content)
    assert advice in refusal(content)


@pytest.mark.parametrize(
    "content",
    [b"", b"age,income\n1,2\n", b"trees\n", b'{"irVersion": "9"}', b"[1]", b"\x08\x09\x12\0"],
)
def test_foreign_files(content):
    assert not is_trainer_file(content)
    assert "not a model that XGBoost, LightGBM or CatBoost has saved" in refusal(content)


@pytest.mark.parametrize(
    ("content", "old", "new", "message"),
    [
        (XGBOOST_JSON, b"reg:squarederror", b"reg:new", "objective 'reg:new' is not supported"),
        (XGBOOST_JSON, b"[3,2,0]", b"[1,5,2]", "XGBoost 1.5 wrote it, which is too old"),
        (XGBOOST_JSON, b'"num_class":"0"', b'"num_class":"9999999"', "limit is 1,048,576"),
        (XGBOOST_JSON, b'"8","num_target"', b'"9999999","num_target"', "limit is 4,194,304"),
        (XGBOOST_JSON, b'"left_children":[1', b'"left_children":[0', "a tree has a cycle"),
        (XGBOOST_JSON, b'"left_children":[1', b'"left_children":[99', "child is 99, which is out"),
        (XGBOOST_JSON, b'"split_indices":[6', b'"split_indices":[8', "feature is 8, which is out"),
        (XGBOOST_JSON, b'"tree_info"', b'"other"', "it lacks 'tree_info'"),
        (XGBOOST_JSON, b'"age"', b'"\xe2ge"', "the name '?ge' in it is not UTF-8"),
        (XGBOOST_JSON, b"[3,2,0]}", b"[3,2,0]}\0{", "its JSON is malformed"),
        (LIGHTGBM, b"objective=regression", b"objective=new", "objective 'new' is not supported"),
        (LIGHTGBM, b"version=v4", b"version=v5", "format 'v5', but only v2 to v4"),
        (LIGHTGBM, b"left_child=1", b"left_child=0", "a tree has a cycle"),
        (LIGHTGBM, b"threshold=0 1", b"threshold=0,5 1", "'0,5 1"),
        (LIGHTGBM, b"Tree=3\n", b"", "9 trees, which does not fit its tree_sizes"),
        (CATBOOST_JSON, b'"ctr_type":"Borders"', b'"ctr_type":"New"', "CTR 'New' is not supported"),
        (CATBOOST_JSON, b'"split_index":21', b'"split_index":999', "uses test 999"),
        (CATBOOST_BINARY, b"Model_v1", b"Model_v2", "'FlabuffersModel_v2' is not supported"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_name_the_cause(content, old, new, message):
    assert message in refusal(changed(content, old, new))


def test_a_later_xgboost_is_read_unless_it_has_new_fields():
    later = changed(XGBOOST_JSON, b"[3,2,0]", b"[3,9,0]")
    assert read(later).splits == read(XGBOOST_JSON).splits
    for old in (b'"tree_info"', b'"left_children"', b'"base_score"'):
        assert "unknown field 'novel'" in refusal(changed(later, old, b'"novel":1,' + old))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"learner":' + b"[" * 10**6, "nested over 256 levels"),
        (UBJSON_START + b"[" * 10**6, "nested over 256 levels"),
        (UBJSON_START + b"[$Z#L" + struct.pack(">q", 2**60), "more items than it has bytes"),
        (b"CBM1\xff\xff\xff\xff", "ends too early"),
    ],
    ids=["json", "ubjson", "endless_list", "endless_buffer"],
)
def test_limits(content, message):
    assert message in refusal(content)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (LIGHTGBM, {"missing": 0}, "'missing' is only for XGBoost"),
        (CATBOOST_BINARY, {"categories": ["city"]}, "'categories' is only for LightGBM"),
        (LIGHTGBM, {"categories": "city"}, "4 lists of categories, but 1"),
        (LIGHTGBM, {"categories": ["city", "plan", "shop", "port"]}, "'port' is none of its"),
        (LIGHTGBM, {"categories": ["city", "plan", "shop", "city"]}, "was named twice"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_options_that_do_not_fit(content, options, message):
    assert message in refusal(content, **options)
