"""Drawn graphs of preprocessing before drawn trees give stock ONNX Runtime's bits when folded."""

import numpy as np
import pytest
from folding_checks import (
    SPECIAL,
    answers,
    assert_same,
    beside,
    constant,
    folded_thresholds,
    op_types,
    open_session,
)
from onnx import TensorProto, helper
from tree_models import regressor_node

import ortboost
from ortboost._onnx.column_names import stored_columns

pytestmark = pytest.mark.oldest_ort
WORDS = ["", "a", "b", "Łódź", "a longer category of more than 16 bytes", "nan"]
ML = {"Scaler", "Imputer", "Binarizer", "OneHotEncoder", "LabelEncoder", "CategoryMapper"}
ML |= {"ArrayFeatureExtractor", "FeatureVectorizer", "Normalizer"}
FLOAT, DOUBLE, INT64 = TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.INT64


class Drawer:
    """Each step takes a float32 matrix as (name, width), and returns another."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.tensors, self.inputs = [], [], {}

    def add(self, op_type, *inputs, **attributes):
        name, domain = f"v{len(self.nodes)}", "ai.onnx.ml" if op_type in ML else ""
        self.nodes.append(helper.make_node(op_type, inputs, [name], domain=domain, **attributes))
        return name

    def constant(self, value, dtype=np.float32):
        self.tensors.append(constant(f"c{len(self.tensors)}", value, dtype))
        return self.tensors[-1].name

    def numbers(self, count):
        return np.float32(self.rng.normal(size=count) * self.rng.choice([0.1, 1, 3])).tolist()

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def some(self, items):
        return self.rng.permutation(items)[: self.rng.integers(1, len(items) + 1)].tolist()

    def source(self):
        dtype, width = np.dtype(self.pick("f", "f", "d", "i8", "O")), self.pick(1, 1, 3)
        self.inputs[name := f"x{len(self.inputs)}"] = dtype, width
        if dtype.kind == "O":
            return self.text(name, width)
        if dtype.kind == "i" and self.pick(0, 1):
            name = self.add("Imputer", name, imputed_value_int64s=[2], replaced_value_int64=-1)
            return self.one_hot(name, width, cats_int64s=self.some(range(-2, 5)))
        if dtype == np.float64 and self.pick(0, 1):
            name = self.add("Div", name, self.constant(self.rng.normal(size=width), np.float64))
        return self.pick(self.scaler, lambda x, w: (self.add("Cast", x, to=FLOAT), w))(name, width)

    def text(self, x, width):
        if self.pick(0, 1):  # skl2onnx's imputer of text.
            is_gap = self.add(
                "LabelEncoder", x, keys_strings=[""], values_int64s=[1], default_int64=0
            )
            fill = self.add(
                "LabelEncoder", self.constant([0], np.int64), keys_int64s=[0], values_strings=["b"]
            )
            x = self.add("Where", self.add("Cast", is_gap, to=TensorProto.BOOL), fill, x)
        words = self.some(WORDS)
        codes = self.rng.permutation(len(words)).tolist()
        match self.pick("one-hot", "target", "mapper", "ML.NET"):
            case "one-hot":
                return self.one_hot(x, width, cats_strings=words)
            case "target":
                table = {"keys_strings": words, "values_floats": self.numbers(len(words))}
                return self.add(
                    "LabelEncoder", x, default_float=self.pick(0.5, np.nan), **table
                ), width
            case "mapper":
                x = self.add("CategoryMapper", x, cats_strings=words, cats_int64s=codes)
                return self.add("Cast", x, to=FLOAT), width
        x = self.add("LabelEncoder", x, keys_strings=words, values_int64s=codes, default_int64=9)
        x = self.add("Cast", self.add("Cast", x, to=TensorProto.UINT32), to=INT64)
        x = self.add("OneHotEncoder", x, cats_int64s=sorted(codes))
        return self.add("ReduceSum", x, self.constant([2], np.int64), keepdims=0), width

    def one_hot(self, x, width, **categories):
        # ONNX Runtime 1.18 infers a wrong shape for the encoder unless it knows that of its input.
        x = self.add("Reshape", x, self.constant([-1, width], np.int64))
        [count] = map(len, categories.values())
        x = self.add("OneHotEncoder", x, **categories)
        return self.add("Reshape", x, self.constant([-1, width * count], np.int64)), width * count

    def scaler(self, x, width):
        count = self.pick(1, width)
        scales = [self.pick(scale, scale, scale, 0.0) for scale in self.numbers(count)]
        return self.add("Scaler", x, offset=self.numbers(count), scale=scales), width

    def imputer(self, x, width):
        old = self.pick(np.nan, np.nan, 0.0, 1.0)
        fills = self.numbers(width)
        return self.add("Imputer", x, imputed_value_floats=fills, replaced_value_float=old), width

    def binarizer(self, x, width):
        x = self.add("Imputer", x, imputed_value_floats=[0.0], replaced_value_float=np.nan)
        return self.add("Binarizer", x, threshold=self.pick(0.0, 0.3)), width

    def arithmetic(self, x, width):
        op_type = self.pick("Add", "Sub", "Mul", "Div")
        inputs = [x, self.constant(self.numbers(self.pick(1, width)))]
        return self.add(op_type, *inputs[:: 1 if op_type == "Div" else self.pick(1, -1)]), width

    def in_float64(self, x, width):
        x = self.add("Cast", x, to=DOUBLE)
        x = self.add("Mul", self.add("Neg", x), self.constant(self.rng.normal(), np.float64))
        return self.add("Cast", x, to=FLOAT), width

    def clip(self, x, width):
        return self.add("Clip", x, *map(self.constant, sorted(self.numbers(2)))), width

    def choice(self, x, width):
        if self.pick(0, 1):
            test = self.add("IsNaN", x)
        else:
            op_type = self.pick("Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal")
            test = self.add(op_type, *[x, self.constant(self.pick(0, 1, 0.3))][:: self.pick(1, -1)])
        test = self.add("Not", test) if self.pick(0, 1) else test
        choices = [self.constant(0.25), self.pick(x, self.constant(-1))][:: self.pick(1, -1)]
        return self.add("Where", test, *choices), width

    def truncated(self, x, width):
        x = self.add("Cast", x, to=INT64) if self.pick(0, 1) else x
        return self.one_hot(x, width, cats_int64s=self.some(range(-1, 3)))

    def looked_up(self, x, width):
        keys = self.some([0.0, 1.0, 0.1, 2.0])
        table = {"keys_floats": keys, "values_floats": self.numbers(len(keys))}
        return self.add("LabelEncoder", x, default_float=0.2, **table), width

    def bins(self, x, width):
        """As skl2onnx writes KBinsDiscretizer."""
        x = self.add("ArrayFeatureExtractor", x, self.constant(width - 1, np.int64))
        below = self.add(
            "Cast", self.add("Less", x, self.constant(sorted(self.numbers(3)))), to=FLOAT
        )
        last = self.add("Add", self.add("Mul", x, self.constant([0])), self.constant([1]))
        x = self.add("ArgMax", self.add("Concat", below, last, axis=1), axis=1)
        return self.add("Cast", x, to=FLOAT), 1

    def selection(self, x, width):
        if self.pick(0, 1):
            limits = (self.constant([n], np.int64) for n in (width // 2, 99, -1))
            return self.add("Slice", x, *limits), width - width // 2
        chosen = self.rng.integers(-width, width, size=2)
        return self.add("Gather", x, self.constant(chosen, np.int64), axis=1), 2

    def unfoldable(self, x, width):
        return self.add("Sin", x), width

    def features(self, steps):
        branches = []
        for _ in range(self.rng.integers(1, 4)):
            x = branches[0] if branches and not self.pick(0, 1, 2) else self.source()
            for _ in range(self.rng.integers(4)):
                x = self.pick(*steps)(*x) if x[1] < 20 else x
            branches.append(x)
        names, widths = zip(*branches, strict=True)
        if self.pick(0, 1, 2):
            return self.add("Concat", *names, axis=self.pick(1, -1)), sum(widths)
        return self.add("FeatureVectorizer", *names, inputdimensions=widths), sum(widths)

    def model(self, outputs):
        inputs = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(dtype), [None, width]
            )
            for name, (dtype, width) in self.inputs.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "drawn", inputs, outputs, self.tensors)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)

    def feeds(self, rows, numbers):
        def column(dtype):
            if dtype.kind == "O":
                return np.array([*WORDS, "unknown"], object)
            special = np.resize(SPECIAL, len(numbers)) if dtype.kind == "f" else [-1, 2**40]
            return np.append(beside(numbers, dtype), np.array(special, dtype))

        return {
            name: self.rng.choice(column(dtype), (rows, width))
            for name, (dtype, width) in self.inputs.items()
        }

    def stump(self, features):
        """Its threshold is a value that the feature really takes, as trainers' are."""
        feature = int(self.rng.integers(features.shape[1]))
        threshold = np.nan_to_num(
            self.rng.choice(features[:, feature]), posinf=np.inf, neginf=-np.inf
        )
        mode = self.pick("LEQ", "LEQ", "LT", "GT", "GTE", "EQ", "NEQ")
        return feature, mode, threshold, *self.numbers(2), self.pick(0, 1)


def draw(seed, has_unfoldable):
    drawer = Drawer(seed)
    steps = [drawer.scaler, drawer.imputer, drawer.binarizer, drawer.arithmetic, drawer.in_float64]
    steps += [drawer.clip, drawer.choice, drawer.truncated, drawer.looked_up, drawer.bins]
    steps += [drawer.selection] + [drawer.unfoldable] * 3 * has_unfoldable
    x, _ = drawer.features(steps)
    if not drawer.pick(0, 1, 2, 3):
        x = drawer.add("Add", drawer.add("Cast", x, to=DOUBLE), drawer.constant(0.1, np.float64))
    typical = np.append(np.float32(drawer.rng.normal(size=30)), [0, 1, 2, 0.1]).astype(np.float64)
    [features] = answers(open_session(drawer.model([x])), drawer.feeds(100, typical))
    outputs = [f"y{i}" for i in range(drawer.pick(1, 1, 2))]
    for name in outputs:
        drawer.nodes.append(regressor_node([drawer.stump(features) for _ in range(20)], x, name))
        drawer.nodes[-1].name = name
    return drawer, drawer.model(outputs), typical


@pytest.mark.parametrize("has_unfoldable", [False, True])
@pytest.mark.parametrize("seed", range(25))
def test_the_folded_graph_and_its_restored_form_give_the_same_bits(seed, has_unfoldable):
    drawer, model, typical = draw(seed + 1000 * has_unfoldable, has_unfoldable)
    folded = ortboost.rewrite(model)
    assert sum("Regressor" in op_type for op_type in op_types(folded)) == 1 or has_unfoldable
    if not has_unfoldable:
        assert set(op_types(folded)) <= {"TableRegressor", "ForestRegressor", "Gather"}

    feeds = drawer.feeds(1500, np.append(typical, folded_thresholds(folded)))
    expected = answers(open_session(model), feeds)
    assert expected is not None
    assert_same(answers(open_session(folded), feeds), expected)
    assert_same(answers(ortboost.InferenceSession(folded), feeds), expected)
    assert_same(answers(open_session(ortboost.restore(folded)), feeds), expected)

    # `Forest` is given float64 numbers that only round to those of a float32 input.
    columns = {
        f"{name}{i}": column.astype(np.float64) * (1 + 1e-10) if x.dtype == np.float32 else column
        for name, x in feeds.items()
        for i, column in enumerate(x.T)
    }
    stored_columns(model, store=list(columns))
    np.testing.assert_array_equal(ortboost.Forest(model).predict(columns), expected[0])
