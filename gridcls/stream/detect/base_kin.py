"""What the base model calls the labelled windows of each of a site's own classes.

Severity goes by class name, and no default pattern matches `earth fault`. Without this, a site's first model
would turn every ticket for a fault into `info`. It goes by the class and not by the event, so that the odd
mistake of the base model raises no ticket.
"""

from collections import Counter
from functools import lru_cache
from typing import TYPE_CHECKING

from gridcls.model.base.answers import answer
from gridcls.records import Guess
from gridcls.signals.samples import NORMAL

if TYPE_CHECKING:
    from gridcls.model.estimator import ExTPACLClassifier

_LEAST_SHARE = 1 / 3


@lru_cache(maxsize=4)
def base_kin(classifier: "ExTPACLClassifier", least_confidence: float) -> dict[str, Guess]:
    """For each class, the base classes that it resembles, with the share of its windows that got each."""
    from gridcls.model.base.inputs import can_read
    from gridcls.model.base.pretrained import shipped

    signal = classifier.signal
    if signal is None or not can_read(signal, classifier.n_features_in_):
        return {}
    base, memory, kin = shipped(signal.kind), classifier.fitted_.memory, {}
    for code, name in enumerate(map(str, classifier.classes_)):
        # Whoever labels with one of the base model's names means that class, and its severity.
        if name == NORMAL or name in base.classes:
            continue
        found = base.assess(base.steps(memory.windows[memory.codes == code], signal))
        said = [
            answer(dict(zip(base.classes, proba, strict=True)), novelty, least_confidence)
            for proba, novelty in zip(found.proba.tolist(), found.novelty.tolist(), strict=True)
        ]
        counts = Counter(one.name for one in said if one)
        faults = {one: count for one, count in counts.items() if one.startswith("fault")}
        if faults and max(faults.values()) < _LEAST_SHARE * len(said):
            counts["fault"] = sum(faults.values())  # a class of several types of fault
        shares = {one: count / len(said) for one, count in sorted(counts.items())}
        if shares := {one: share for one, share in shares.items() if share >= _LEAST_SHARE}:
            kin[name] = Guess(shares, 0.0, {})
    return kin
