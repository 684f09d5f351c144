"""`gridcls train`."""

from dataclasses import asdict

from gridcls.cli.common import ConfigPath, JsonFlag, KindOption, out, plain, print_json, progress_bar
from gridcls.config.load import DEFAULT_PATH, load
from gridcls.labeling.learning.candidates import TrainingResult
from gridcls.store import labels
from gridcls.store.database import Store

_HEADLINES = {
    "promoted": "Model {} is now active.",
    "held": "Model {} is ready, but not active.",
    "refused": "Model {} was not promoted.",
    "insufficient": "Model {} was not promoted.",
}


def train(config: ConfigPath = DEFAULT_PATH, kind: KindOption = None, as_json: JsonFlag = False) -> None:
    """Fine-tune each kind's model on its labels now, and promote the result if it passes the gate."""
    from gridcls.labeling.learning import fine_tune

    outcomes = {}
    with Store(load(config)) as store:
        in_use = store.kinds_in_use()
        labelled = [own for own in in_use if labels.newest_seq(own)]
        for own in [store.of_kind(kind)] if kind else labelled or in_use[:1]:
            with progress_bar() as progress:
                progress("Reading the labels", 0.0)
                outcome = fine_tune.train(own, progress)
            outcomes[own.kind] = asdict(outcome)
            if not as_json:
                print_result(outcome, f"{own.kind.capitalize()} sources: " * (len(in_use) > 1))
    if as_json:
        print_json(next(iter(outcomes.values())) | ({"kinds": outcomes} if len(in_use) > 1 else {}))


def print_result(outcome: TrainingResult, opening: str = "") -> None:
    headline = _HEADLINES[outcome.result] if outcome.version else "Nothing was trained."
    out.print(opening + headline.format(outcome.version))
    out.print(plain(outcome.reason))
    if outcome.version:
        out.print(f"`gridcls model show {outcome.version}` gives its report.")
