"""`gridcls demo`: day one, a wide-area incident with its report, and learning, on a simulated fleet."""

import json
import random
import shlex
import shutil
import sys
import textwrap
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table

from gridcls.cli.common import DEMO_FOLDER, counted, out, plain, progress_bar
from gridcls.config.load import DEFAULT_PATH, load
from gridcls.errors import UserError
from gridcls.labeling import labels
from gridcls.records import Incident
from gridcls.reports import event_text
from gridcls.signals.samples import SECOND, iso
from gridcls.store import events, incidents
from gridcls.store.database import Store

if TYPE_CHECKING:
    from gridcls.signals.simulator.fleet import Fleet

_HEADING = "# Written by `gridcls demo`, which replaces this file and its state each time it runs."
_REPORT = "wide-area-incident.html"
_SOURCES, _REACH = 12, 3
_LOCAL = {
    "fault_lg": "fault, line to earth",
    "fault_ll": "fault, line to line",
    "fault_llg": "fault, two lines to earth",
    "fault_lll": "fault, three lines",
    "line_trip": "line trip",
    "motor_start": "motor start",
    "capacitor_switching": "capacitor switching",
}
_WIDE = "generation_loss"
_IN_WORDS = _LOCAL | {_WIDE: "loss of generation"}
# Each local class happens this often, too far apart to pass for shots of a recloser.
_REPEATS, _APART_S = 5, 22
# A minute after the last of them, which would otherwise show in its plots.
_WIDE_AT_S, _MINUTES = 830, 15
_TOLERANCE_NS = 4 * SECOND


@dataclass(frozen=True)
class _Disturbance:
    truth: str
    incident: Incident | None

    @property
    def said(self) -> str:
        return self.incident.name if self.incident else "missed"


def demo(
    folder: Annotated[
        Path, typer.Option(help="Where to leave the config, the state and the report.")
    ] = DEMO_FOLDER,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives another fleet.")] = 0,
) -> None:
    """Find, name, report and learn disturbances on a simulated fleet. It needs no broker and no config."""
    from gridcls.signals.simulator.fleet import Fleet

    fleet = Fleet(sources=_SOURCES, seed=seed, interval_s=None, reach=_REACH)
    rng = random.Random(seed)
    with Store(load(_prepare(folder, fleet))) as store:
        _say(f"This demo is simulated: {_SOURCES} PMUs on one grid, in an unusually bad half hour.")

        _step(f"1. Day one: {_MINUTES} minutes with no label, named by the base model")
        first = _stream(store, fleet, rng)

        _step("2. A wide-area incident: one disturbance, many sources, one alert")
        wide = first[-1].incident
        if wide is None:
            raise UserError("The loss of generation was missed, so the demo ends here. Try another --seed.")
        _report(store, wide, folder / _REPORT)

        _step("3. Learning this site's disturbances")
        version = _learn(store, first)

        _step(f"4. {_MINUTES} more minutes of new disturbances, named by model {version}")
        _stream(store, fleet, rng)

    _step("Real grids are harder than this simulation. To look around:")
    # `make demo` runs this from an environment that is not on the path.
    activate = Path(sys.prefix, "bin", "activate")
    if activate.exists() and shutil.which("gridcls") != str(activate.with_name("gridcls")):
        out.print(f"  . {shlex.quote(plain(activate))}", soft_wrap=True)
    for command in (
        "cd " + shlex.quote(plain(folder)),
        "gridcls incidents",
        f"gridcls incidents show {wide.id}",
        "gridcls web      # every incident with its plots, in a browser",
        "gridcls label    # review events, as an operator would",
    ):
        out.print(f"  {command}", soft_wrap=True)


def _prepare(folder: Path, fleet: "Fleet") -> Path:
    config, state, report = folder / DEFAULT_PATH, folder / "gridcls-state", folder / _REPORT
    ours = config.is_file() and config.read_bytes().startswith(_HEADING.encode())
    if not ours and (config.exists() or state.exists() or report.exists()):
        raise UserError(
            f"{folder} holds a config, state or report that the demo did not write. Give another --folder."
        )
    shutil.rmtree(state, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    signal = fleet.signal
    config.write_text(
        f'{_HEADING}\n[signal]\nkind = "{signal.kind}"\nsample_rate_hz = {signal.sample_rate_hz:g}\n'
        f"channels = {json.dumps(signal.channels)}\n"
    )
    return config


def _stream(store: Store, fleet: "Fleet", rng: random.Random) -> list[_Disturbance]:
    """Simulates and replays the next stretch, and prints how its incidents compare with the truth."""
    from gridcls.stream.replay import replay

    since_ns = fleet.now_ns
    truths = [*rng.sample([*_LOCAL] * _REPEATS, len(_LOCAL) * _REPEATS), _WIDE]
    onsets_s = [*(_APART_S * n for n in range(1, len(truths))), _WIDE_AT_S]
    onsets_ns = [since_ns + round((at_s + rng.random()) * SECOND) for at_s in onsets_s]
    for truth, onset_ns in zip(truths, onsets_ns, strict=True):
        # The smallest losses of generation are within the frequency's everyday movement.
        fleet.inject(truth, onset_ns, severity=rng.uniform(0.7, 1) if truth == _WIDE else None)
    with progress_bar() as show:
        replay(
            store,
            fleet.blocks(60 * _MINUTES, block_s=30),
            run=f"demo@{since_ns}",
            watch=lambda _: show("Streaming", (fleet.now_ns - since_ns) / (60 * _MINUTES * SECOND)),
        )
    found = list(incidents.select(store, events.Filter(since_ns=since_ns)))
    disturbances = [
        _Disturbance(truth, next((one for one in found if abs(one.start_ns - at) <= _TOLERANCE_NS), None))
        for truth, at in zip(truths, onsets_ns, strict=True)
    ]
    _print_scores(disturbances, len(found))
    return disturbances


def _print_scores(disturbances: list[_Disturbance], stored: int) -> None:
    table = Table("simulated", "named right", "otherwise", box=None, pad_edge=False)
    for truth, words in _IN_WORDS.items():
        said = Counter(one.said for one in disturbances if one.truth == truth)
        right = f"{said[truth]} of {said.total()}"
        others = ", ".join(f"{count} {name}" for name, count in said.most_common() if name != truth)
        table.add_row(words, right + f" {truth}" * bool(said[truth]), others)
    out.print(table)
    found = sum(one.incident is not None for one in disturbances)
    named = sum(one.said == one.truth for one in disturbances)
    _say(
        f"Of {len(disturbances)} disturbances it found {found} and named {named} right, "
        f"with {counted(stored - found, 'false incident')}."
    )


def _report(store: Store, incident: Incident, file: Path) -> None:
    from gridcls.labeling.review.nearest import nearest_labelled
    from gridcls.reports.pages.files import incident_file

    change = event_text.measures({"change_hz": incident.measures.get("change_hz")})
    sources = counted(len(incident.ranked), "source")
    _say("  ".join([iso(incident.start_ns)[11:19], incident.name, incident.severity, sources, change]))
    file.write_text(incident_file(store, incident, nearest_labelled), encoding="utf-8")
    _say("Its report plots them all. Open it in a browser:")
    out.print(plain(f"  {file.resolve()}"), soft_wrap=True)


def _learn(store: Store, disturbances: list[_Disturbance]) -> str | None:
    from gridcls.labeling.learning import fine_tune

    known = [(one.incident, one.truth) for one in disturbances if one.incident]
    for incident, truth in known:
        labels.give(store, incident.ranked[0], truth, how="demo", who="simulator")
    _say(
        "To the base model, a capacitor that a PMU sees is only a voltage_step. Labels teach it more. "
        f"The simulator plays the operator, and labels those {len(known)} incidents. "
        "The new model goes live only if it passes a test on labels that it has not seen."
    )
    with progress_bar() as show:
        outcome = fine_tune.train(store, show)
    _say(outcome.reason)
    if outcome.result != "promoted":
        raise UserError("The gate kept the model back, so the demo ends here. Try another --seed.")
    return outcome.version


def _say(text: str) -> None:
    out.print(textwrap.fill(plain(text), out.width), soft_wrap=True)


def _step(title: str) -> None:
    out.print(f"\n{title}", style="bold")
