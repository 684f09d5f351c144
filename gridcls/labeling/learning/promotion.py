"""Decides whether a candidate may replace the active version. It takes scores and returns a verdict.

Being no worse is not enough: on labels that mean nothing, both versions are equally bad. So a
candidate has to beat guessing on the held-out labels as well.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from gridcls.config.learning import Gate
from gridcls.labeling.learning import scores
from gridcls.labeling.learning.scores import JudgedIncident
from gridcls.signals.samples import NORMAL
from gridcls.store.labels import Example

State = Literal["passed", "refused", "insufficient", "not measured"]

OPENING = {"passed": "Passed", "refused": "Refused", "insufficient": "Not enough evidence"}

MIN_EVENT_INCIDENTS = 2
# On fewer incidents than this, failing to beat guessing says more about the count than the candidate.
ENOUGH_TO_REFUSE = 12
# The first model has no rival, so its quiet check has a limit of its own.
FIRST_QUIET_SHARE = 0.1
_ROUNDING = 1e-9
_ONE_SIDED_95 = 1.645


@dataclass(frozen=True)
class Check:
    name: str
    state: State
    detail: str


def lacking(new: Sequence[Example], labelled: Counter[str], limits: Gate) -> str | None:
    """Why even a faultless candidate could not pass on these labels, so that nothing is fitted in vain."""
    counts = scores.incidents_by_class(new)
    events = counts.total() - counts[NORMAL]
    if not new:
        return "there are no new labels"
    if events == 0:
        return "every new label is `normal`, which a model that never speaks would get right"
    if len(new) > 1 and len({example.group for example in new}) < MIN_EVENT_INCIDENTS:
        return f"the {len(new)} new labels all belong to one incident, so none can be held out"
    if events < MIN_EVENT_INCIDENTS:
        return "the new labels cover one incident, so none can be held out"
    if len(labelled) < 2:
        return "every label has the same class, which guessing would get right"
    faultless = scores.cases(new, [example.name for example in new])
    if scores.chance(faultless, labelled) > limits.significance:
        return f"guessing could get all {len(faultless)} newly labelled incidents right"
    return None


def beats_guessing(held_out: Sequence[JudgedIncident], labelled: Counter[str], limits: Gate) -> Check:
    chance = scores.chance(held_out, labelled)
    failed: State = "refused" if len(held_out) >= ENOUGH_TO_REFUSE else "insufficient"
    return Check(
        "guessing",
        "passed" if chance <= limits.significance else failed,
        f"it names {_count(held_out)} held-out incidents rightly; the chance that guessing does as well is "
        f"{'under 0.001' if chance < 0.001 else f'{chance:.3f}'} (at most {limits.significance:g})",
    )


def trusted(judged: Sequence[JudgedIncident], passed_at_home: bool) -> Check:
    """For an imported model, where the labels are too few to tell it from guessing."""
    here = f"names {_count(judged)} labelled incidents here rightly" if judged else "meets no label here"
    home = "passed its own site's gate" if passed_at_home else "has passed no site's gate"
    passes = passed_at_home and 2 * scores.right(judged) >= len(judged)
    return Check("own site", "passed" if passes else "insufficient", f"it {home}, and {here}")


def new_labels(candidate: Sequence[JudgedIncident], active: Sequence[JudgedIncident], limits: Gate) -> Check:
    lost = (scores.right(active) - scores.right(candidate)) / len(candidate)
    return Check(
        "new labels",
        "passed" if lost <= limits.new_tolerance + _ROUNDING else "refused",
        f"it names {_count(candidate)} new incidents rightly, and the active version {_count(active)} "
        f"(it may lose {limits.new_tolerance:.0%})",
    )


def earlier_labels(
    candidate: Sequence[JudgedIncident], rival: Sequence[JudgedIncident], limits: Gate, refitted: bool = False
) -> Check:
    """Two fits differ by chance, so between `refitted` models a loss must also be more than that."""
    if not candidate:
        return Check("earlier labels", "not measured", "none of the earlier labels still holds")
    own, other = scores.mean_recall(candidate), scores.mean_recall(rival)
    allowed = max(limits.earlier_tolerance, refitted * _ONE_SIDED_95 * scores.recall_error(candidate, rival))
    return Check(
        "earlier labels",
        "passed" if other - own <= allowed + _ROUNDING else "refused",
        f"its mean recall on {len(candidate)} earlier incidents{', held out,' * refitted} is "
        f"{own:.0%}, against {other:.0%} "
        f"(it may lose {allowed:.0%})",
    )


def quiet_windows(candidate: Sequence[str | None], rival: Sequence[str | None] | None, limits: Gate) -> Check:
    total = len(candidate)
    if not total:
        return Check("quiet windows", "not measured", "no quiet window is held out yet")
    false = total - candidate.count(None)
    if rival is None:
        allowed = max(1, int(FIRST_QUIET_SHARE * total))
    else:
        allowed = total - rival.count(None) + max(1, int(limits.quiet_tolerance * total))
    return Check(
        "quiet windows",
        "passed" if false <= allowed else "refused",
        f"it takes {false} of {total} quiet windows for events (at most {allowed})",
    )


def verdict(checks: Sequence[Check]) -> tuple[Literal["passed", "refused", "insufficient"], str]:
    """The worst state among the checks, and the details that led to it."""
    for state in ("refused", "insufficient"):
        if details := [check.detail for check in checks if check.state == state]:
            return state, "; ".join(details)
    return "passed", next((check for check in checks if check.state == "passed"), checks[0]).detail


def advice(labelled: Counter[str], held_out: Sequence[JudgedIncident] = ()) -> str:
    """What to label next."""
    events = {name: count for name, count in labelled.items() if name != NORMAL}
    if labelled[NORMAL] and not events:
        return (
            "Label a few real events too, with `gridcls label`, so that false alarms can be told from them."
        )
    if len(events) < 2:
        return "Label about five incidents of each of two classes or more, with `gridcls label`."
    missed = Counter(case.name for case in held_out if case.right < 0.5)
    wanted = sorted(events, key=lambda name: (-missed[name] / events[name], events[name], name))[:3]
    listed = ", ".join(f"{name} ({events[name]} so far)" for name in wanted)
    return f"Label more incidents with `gridcls label`, above all of {listed}."


def _count(scored: Sequence[JudgedIncident]) -> str:
    return f"{round(scores.right(scored), 1):g} of {len(scored)}"
