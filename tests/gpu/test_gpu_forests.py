import numpy as np
import pytest
from tree_corpus import Case

import ortboost

CASES = [Case(name) for name in ("xgboost_regressor_missing", "xgboost_multiclass")]


@pytest.fixture(params=["cupy", "torch"])
def moves(request):
    """Functions that move an array to the GPU, and back."""
    library = pytest.importorskip(request.param)
    if request.param == "cupy":
        return library.asarray, library.asnumpy
    return lambda x: library.from_numpy(x).cuda(), lambda x: x.cpu().numpy()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_forest_gives_the_cpus_bits_on_device_arrays(case, moves):
    to_gpu, to_host = moves
    forest, (x,) = ortboost.Forest(case.model), case.feeds.values()
    for rows in x, np.asfortranarray(x), x.astype(np.float64), x[0], x[:0]:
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
