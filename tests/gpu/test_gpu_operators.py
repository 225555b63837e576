"""The kernels against float64. cpp/tests/cuda_test.cc has the broadcast forms and the edges."""

import pytest

torch = pytest.importorskip("torch")

from benchmarks.gpu.calls import run  # noqa: E402
from benchmarks.gpu.cases import dense_cases, scatter_cases  # noqa: E402


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize(("rows", "columns"), [(0, 6), (1, 2), (1001, 514), (256, 1024)])
def test_every_operator_against_float64(dtype, rows, columns):
    for offset in 0, 1:
        for case in dense_cases(dtype, rows, columns, offset):
            case.check()
    for case in scatter_cases(dtype, rows + 1, columns, 3 * rows):
        case.check()


def test_a_captured_graph_gives_the_same_bits_on_new_data():
    for case in *dense_cases(torch.float32, 64, 256), *scatter_cases(torch.float32, 99, 64, 3000):
        case.ours()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            outputs = case.ours()
        if case.inputs[-1].is_cuda:
            case.inputs[-1].normal_()
        graph.replay()
        assert all(map(torch.equal, outputs, case.ours())), case


def test_more_elements_than_32_bits_count():
    rows, columns = (1 << 15) + 1, 1 << 16
    x = torch.randn(rows, columns, dtype=torch.float16, device="cuda")
    bias = x[0]
    for name, inputs, attributes, expected in [
        ("MulAdd", [x, x, bias], {}, lambda part: part * part + bias.float()),
        ("Rotary", [x], {"side": "left"}, lambda p: torch.cat([p[:, 32768:], -p[:, :32768]], 1)),
    ]:
        (found,) = run(name, torch.float16, *inputs, poison=True, **attributes)
        for ours, part in zip(found.split(4096), x.split(4096), strict=True):
            assert torch.equal(ours, expected(part.float()).half()), name
    (transposed,) = run("Transpose2DCastFP32", torch.float32, x, poison=True)
    assert torch.equal(transposed.half(), x.T)
