"""Each file of the corpus gives the answers that its trainer gave."""

import numpy as np
import pytest
from trainer_corpus import FILES
from trainers.answers import as_codes, on_columns, on_matrix

from ortboost._convert.boosters import is_trainer_file, read_trainer_file


@pytest.mark.parametrize(
    ("case", "file"), FILES, ids=[f"{case.name}{file.suffix}" for case, file in FILES]
)
def test_answers(case, file):
    content, frame, expected = file.read_bytes(), case.frame, case.expected
    assert is_trainer_file(content[:1024])
    model = read_trainer_file(content, name=file.name, **case.options)
    assert model.notes["trainer"] == case.trainer
    if case.trainer != "catboost" or "city" not in frame:
        margins, scores, _ = on_matrix(model, as_codes(frame))
        np.testing.assert_array_equal(margins.squeeze(), expected["margin"], strict=True)
    if case.name != "xgboost_unicode":
        scores, _ = on_columns(model, frame)
    if model.notes.get("predict_part") == "second_score":
        scores = scores[:, 1]
    np.testing.assert_allclose(scores.squeeze(), expected["prediction"], rtol=1e-6, atol=2e-7)
