"""`gridcls train`."""

from dataclasses import asdict

from gridcls.cli.common import ConfigPath, JsonFlag, out, plain, print_json, progress_bar
from gridcls.config.load import DEFAULT_PATH, load
from gridcls.store.database import Store

_HEADLINES = {
    "promoted": "Model {} is now active.",
    "held": "Model {} is ready, but not active.",
    "refused": "Model {} was not promoted.",
    "insufficient": "Model {} was not promoted.",
}


def train(config: ConfigPath = DEFAULT_PATH, as_json: JsonFlag = False) -> None:
    """Fine-tune on the labels now, and promote the result if it passes the gate."""
    from gridcls.labeling.learning import fine_tune

    with Store(load(config)) as store, progress_bar() as progress:
        progress("Reading the labels", 0.0)
        outcome = fine_tune.train(store, progress)
    if as_json:
        print_json(asdict(outcome))
        return
    out.print(
        _HEADLINES[outcome.result].format(outcome.version) if outcome.version else "Nothing was trained."
    )
    out.print(plain(outcome.reason))
    if outcome.version:
        out.print(f"`gridcls model show {outcome.version}` gives its report.")
