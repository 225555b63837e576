import numpy as np
import pytest
from tree_corpus import Case

import ortboost
from benchmarks.gpu.device import is_emulated, watching_launches

CASES = [Case(name) for name in ("xgboost_regressor_missing", "xgboost_multiclass")]


@pytest.fixture(params=["cupy", "torch"])
def moves(request):
    """Functions that move an array to the GPU and back, on a stream that is not the default."""
    if request.param == "cupy":
        yield request.getfixturevalue("cupy").asarray, lambda x: x.get()
        return
    if is_emulated():
        pytest.skip("PyTorch cannot use the emulated GPU")
    torch = pytest.importorskip("torch")
    with torch.cuda.stream(torch.cuda.Stream()):
        yield lambda x: torch.from_numpy(x).cuda(), lambda x: x.cpu().numpy()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_forest_gives_the_cpus_bits_on_device_arrays(case, moves):
    to_gpu, to_host = moves
    forest, (x,) = ortboost.Forest(case.model), case.feeds.values()
    many = np.resize(x, (300 if is_emulated() else 100_000, x.shape[1]))
    for rows in x, many, np.asfortranarray(x), x.astype(np.float64), x[0], x[:0]:
        found = to_host(forest.predict(to_gpu(rows)))
        np.testing.assert_array_equal(found, forest.predict(rows), strict=True)
    if len(case.expected) > 1:
        found = to_host(forest.predict_proba(to_gpu(x)))
        np.testing.assert_array_equal(found, forest.predict_proba(x), strict=True)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_session_streams_host_rows_through_the_gpu(case):
    session = ortboost.InferenceSession(case.model, device="cuda")
    case.check(session)
    feeds = {name: np.resize(x, (700_001, x.shape[1])) for name, x in case.feeds.items()}
    expected = ortboost.InferenceSession(case.model).run(None, feeds)
    for found, wanted in zip(session.run(None, feeds), expected, strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)


def test_a_session_sends_only_large_batches_to_the_gpu():
    if not is_emulated():
        pytest.skip("only the emulation shows its launches")
    session = ortboost.InferenceSession(CASES[0].model, device="cuda")
    ((name, x),) = CASES[0].feeds.items()
    launched = []
    with watching_launches(lambda kernel, *_: launched.append(kernel)):
        session.run(None, {name: x})
        assert not launched
        session.run(None, {name: np.resize(x, (100_000, x.shape[1]))})
    assert b"RowPerThread" in launched[0]
