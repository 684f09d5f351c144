import pickle

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

from gridcls import ExTPACLClassifier
from gridcls.model.model_file import ModelFile


@pytest.fixture
def saved(model, tmp_path):
    model.save(str(tmp_path / "site.model"))
    return tmp_path / "site.model"


def test_a_saved_classifier_gives_the_same_answers(model, saved, fresh):
    loaded = ExTPACLClassifier.load(saved)
    assert loaded.get_params() == model.get_params()
    assert np.array_equal(loaded.predict_proba(fresh[0]), model.predict_proba(fresh[0]))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda whole: whole[:-1], "damaged"),
        (lambda whole: whole[:9000] + bytes([whole[9000] ^ 1]) + whole[9001:], "damaged"),
        (lambda whole: whole.replace(b'"format":"1"', b'"format":"2"', 1), "newer gridcls"),
        (lambda _: b"", "no gridcls model file"),
        (lambda _: pickle.dumps({"a": 1}), "no gridcls model file"),
        (lambda _: b"\xff" * 8 + b"[" * 5000, "no gridcls model file"),
        (lambda _: ModelFile(b"weights").to_bytes(), "cannot be loaded"),
    ],
)
def test_a_damaged_or_foreign_file_is_refused_in_words(saved, spoil, words):
    saved.write_bytes(spoil(saved.read_bytes()))
    with pytest.raises(ValueError, match=words):
        ExTPACLClassifier.load(saved)


def test_an_oversize_file_is_refused_unread(saved):
    with saved.open("r+b") as file:
        file.truncate(2**32)
    with pytest.raises(ValueError, match="over 256 MB"):
        ExTPACLClassifier.load(saved)


def test_only_a_fitted_classifier_is_saved(tmp_path):
    with pytest.raises(NotFittedError):
        ExTPACLClassifier().save(tmp_path / "model")
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("blank", [-1, "-1"])
def test_the_score_leaves_out_unlabelled_windows(model, fresh, blank):
    X, y = fresh
    partly = np.where(np.arange(len(y)) < 60, np.array(blank, object), y)
    assert model.score(X, partly) == pytest.approx((model.predict(X[60:]) == y[60:]).mean())
    with pytest.raises(ValueError, match="no labelled window"):
        model.score(X[:60], partly[:60])
