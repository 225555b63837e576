"""The kernels against float64. cpp/tests/cuda_test.cc has the broadcast forms and the edges."""

import dataclasses

import ml_dtypes
import numpy as np
import pytest

from benchmarks.gpu.calls import Call
from benchmarks.gpu.cases import Cases
from benchmarks.gpu.device import DeviceArray, is_emulated, stream


def cases(dtype):
    # Only from about half a million elements on does a real card take the wide interpreter.
    return Cases(dtype, rows=40 if is_emulated() else 1000)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("offset", [0, 1])
def test_every_operator_against_float64(dtype, offset):
    for case in cases(dtype):
        dataclasses.replace(case, offset=offset).check()


def test_a_captured_graph_gives_the_same_bits_on_new_data():
    rng = np.random.default_rng(1)
    for case in cases(np.float32):
        if case.name == "TriMatrix":  # It reads nothing on the GPU.
            continue
        outputs = case.call.run()
        before = [output.get() for output in outputs]
        replay = stream().capture(case.call.run)
        changed = case.call.inputs[-1]
        changed.set(rng.standard_normal(changed.shape, np.float32))
        replay()
        replayed = [output.get() for output in outputs]
        assert not np.array_equal(replayed[-1], before[-1]), case.label
        for found, expected in zip(replayed, case.call.run(), strict=True):
            np.testing.assert_array_equal(found, expected.get(), case.label)


def row_of(array, index):
    row = np.empty(array.shape[1], array.dtype)
    stream().copy(row.ctypes.data, array.address + index * row.nbytes, row.nbytes)
    stream().wait()
    return row


def test_more_elements_than_32_bits_count():
    if is_emulated():
        pytest.skip("the emulation would take minutes")
    height, width = (1 << 15) + 1, (1 << 16) + 2
    rng = np.random.default_rng(2)
    # Small integers, so that every result is exact in float16.
    a, b, c = (
        rng.integers(-6, 7, shape).astype(np.float16) for shape in [(height, 1), width, width]
    )
    (x,) = Call("MulAdd", np.float16, [*map(DeviceArray.of, (a, b, c))]).run()
    half = width // 2
    for name, inputs, attributes, of_row in [
        ("MulAdd", [x, x, DeviceArray.of(c)], {}, lambda row: row * row + c),
        ("Rotary", [x], {"side": "left"}, lambda row: np.concatenate([row[half:], -row[:half]])),
    ]:
        (found,) = Call(name, np.float16, inputs, **attributes).run()
        for i in [*range(0, height, 997), height - 2, height - 1]:
            np.testing.assert_array_equal(row_of(found, i), of_row(a[i] * b + c), name)
        del found
    sides = [np.array([height, width]), np.array([1, 2, 3], np.float16)]
    (triangles,) = Call("TriMatrix", np.float16, sides).run()
    for i in [*range(0, height, 997), height - 2, height - 1]:
        np.testing.assert_array_equal(row_of(triangles, i), 2 + np.sign(np.arange(width) - i))
    del triangles
    (transposed,) = Call("Transpose2DCastFP32", np.float32, [x]).run()
    for j in [*range(0, width, 997), width - 1]:
        np.testing.assert_array_equal(row_of(transposed, j), a[:, 0] * b[j] + c[j])
