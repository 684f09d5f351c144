from dataclasses import replace

import pytest
from sklearn.utils.estimator_checks import check_estimator

from gridcls import ExTPACLClassifier
from gridcls.model.recipe import GENERIC

EXCEPTIONS = {
    "check_classifiers_classes": "it uses -1 as a class, which here means unlabelled",
    "check_sample_weight_equivalence_on_dense_data": "a repeated window is drawn and augmented apart",
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_every_estimator_check_passes_but_those_with_a_reason():
    classifier = ExTPACLClassifier(preset=replace(GENERIC, updates=2, trees=4), random_state=0)
    results = check_estimator(classifier, expected_failed_checks=EXCEPTIONS, on_fail=None)
    assert [(one["check_name"], one["exception"]) for one in results if one["status"] == "failed"] == []
    assert {one["check_name"] for one in results if one["status"] == "xfail"} == set(EXCEPTIONS)
    assert sum(one["status"] == "passed" for one in results) > 50
