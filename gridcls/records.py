"""What the store keeps, as plain values. Workers send the same values to the hub.

They travel under their fields' names, and reports may wait in Kafka through an upgrade. So a name never
changes, and a new field has a default.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, Self

from gridcls.config.alerts import Severity
from gridcls.config.roles import Kind
from gridcls.model.assessment import Assessment
from gridcls.signals.rules import LOW_VOLTAGE
from gridcls.signals.samples import UNKNOWN, Floats, iso
from gridcls.signals.severity import Level, severity
from gridcls.signals.signal import Signal

DecidedBy = Literal["rule", "detector", "model"]
# `truncated`: cut off by a gap or the end of the data. `capped`: still going at events.max_length_s.
State = Literal["open", "closed", "truncated", "capped"]
# Its line is dead, though VTs on the bus do not show that.
LOCKOUT_PAGES_AS = "interruption"


class Subject(Protocol):
    """What a label is given to: an event, a sample or a span."""

    @property
    def id(self) -> str: ...
    @property
    def source(self) -> str: ...
    @property
    def start_ns(self) -> int: ...
    @property
    def end_ns(self) -> int: ...


@dataclass(frozen=True)
class ItemSpan:
    """A subject, with nothing else known of it."""

    id: str
    source: str
    start_ns: int
    end_ns: int


@dataclass(slots=True)
class Capture:
    """Evenly spaced samples in the source's own units, with NaN where they are missing or bad."""

    start_ns: int
    values: Floats  # (n, channels)
    signal: Signal | None = None  # the source's own rate, nominal frequency and channels; None for [signal]


@dataclass(frozen=True)
class Cut:
    """The samples of a labelled span, taken from a recording or from a stored capture."""

    item: str  # the id of the event found there, or else one of the span's own
    source: str
    window: Floats
    capture: Capture
    signal_kind: Kind | None = None


@dataclass(slots=True)
class Guess:
    """What the model made of an event's window, whether or not that decided its class."""

    proba: dict[str, float]
    novelty: float  # above 1, the window is far from every prototype
    experts: dict[str, float]

    @classmethod
    def of(cls, assessment: Assessment, row: int, classes: Sequence[str], experts: Sequence[str]) -> Self:
        return cls(
            dict(zip(classes, assessment.proba[row].tolist(), strict=True)),
            float(assessment.novelty[row]),
            dict(zip(experts, assessment.expert_weights[row].tolist(), strict=True)),
        )

    @property
    def best(self) -> str:
        return max(self.proba, key=self.proba.__getitem__)


@dataclass(slots=True)
class Event:
    id: str
    source: str
    start_ns: int
    end_ns: int
    state: State
    name: str  # the system's answer; `class` in JSON
    confidence: float
    decided_by: DecidedBy
    rule_class: str | None = None
    model: str | None = None  # the version that was active when it opened
    # residual_pu, peak_pu, phases, duration_s, category, frequency_hz, rocof_hz_per_s, changed
    measures: dict[str, Any] = field(default_factory=dict)
    guess: Guess | None = None
    trace: dict[str, Any] = field(default_factory=dict)  # origin, first_offset, last_offset, config
    backlog: bool = False  # found long after it happened
    incident: str | None = None  # set by the store
    label: str | None = None  # set by the store
    conditions: list[str] = field(default_factory=list)  # every rule class that it met, the gravest first
    severity: Level = "info"

    def __post_init__(self) -> None:
        if self.rule_class and not self.conditions:
            self.conditions = [self.rule_class]

    @property
    def lowest_pu(self) -> float | None:
        return self.measures.get("residual_pu") if set(self.conditions) & {*LOW_VOLTAGE} else None

    def rate(self, limits: Severity) -> None:
        classes = [self.name, *self.conditions, *[LOCKOUT_PAGES_AS] * bool(self.measures.get("lockout"))]
        if self.name not in (self.rule_class, UNKNOWN):
            classes += self.trace.get("resembles", [])  # the base classes that a site's own class stands for
        self.severity = severity(classes, self.lowest_pu, limits, self.measures.get("damping_ratio"))

    def to_json(self) -> dict[str, Any]:
        """The object that `gridcls events --json` prints and the events topic carries."""
        return {
            "id": self.id,
            "incident": self.incident,
            "source": self.source,
            "start": iso(self.start_ns),
            "end": None if self.state == "open" else iso(self.end_ns),
            "state": self.state,
            "class": self.name,
            "confidence": round(self.confidence, 4),
            "decided_by": self.decided_by,
            "rule_class": self.rule_class,
            "conditions": self.conditions,
            "severity": self.severity,
            "model": self.model,
            "label": self.label,
            "backlog": self.backlog,
            **self.measures,
        }


@dataclass(slots=True)
class Incident:
    """One disturbance of the grid. All but its id, its area and its island follows from its events."""

    id: str
    area: str
    start_ns: int
    end_ns: int
    state: Literal["open", "closed"]
    name: str  # `class` in JSON
    confidence: float
    conditions: list[str]
    severity: Level
    first_source: str
    ranked: list[Event]  # the worst event of each source, the worst first
    label: str | None
    measures: dict[str, Any]  # the worst of its events'
    island: list[str]  # the sources that kept another frequency
    acknowledged_by: str | None = None

    def to_json(self) -> dict[str, Any]:
        """The object that `gridcls incidents --json` prints and the incidents topic carries."""
        return {
            "id": self.id,
            "area": self.area,
            "start": iso(self.start_ns),
            "end": None if self.state == "open" else iso(self.end_ns),
            "state": self.state,
            "class": self.name,
            "confidence": round(self.confidence, 4),
            "conditions": self.conditions,
            "severity": self.severity,
            "sources": len(self.ranked),
            "first_source": self.first_source,
            "worst_source": self.ranked[0].source,
            "label": self.label,
            "acknowledged_by": self.acknowledged_by,
            **self.measures,
        }


@dataclass(slots=True)
class Finding:
    """An event as a worker reports it: when it opens, whenever it gets worse, and when it closes."""

    event: Event
    window: Floats  # (T, channels), anchored on the onset: what the model names and learns from
    capture: Capture | None  # None where an earlier finding brought all of it
    # Closed only because its source fell silent. Later samples may overrule that.
    provisional: bool = False
    signal_kind: Kind | None = None  # whose common form the window is in; None for that of [signal]


@dataclass(slots=True)
class QuietWindow:
    """A window in which no event was found."""

    id: str
    source: str
    start_ns: int
    end_ns: int
    window: Floats  # (T, channels)
    # `quiet` is presumed normal. The model took a `doubt` for something, too weakly to open an event.
    kind: Literal["quiet", "doubt"]
    signal_kind: Kind | None = None


@dataclass(slots=True)
class Health:
    """All that one source has sent in one run. Totals, so that a repeated report counts nothing twice."""

    source: str  # empty for messages and rows that name no source
    first_ns: int = 0  # the times of its oldest and newest good samples
    last_ns: int = 0
    samples: int = 0
    windows: int = 0
    de_energised: bool = False
    problems: dict[str, int] = field(default_factory=dict)
    blind_to: list[str] = field(default_factory=list)
    ongoing: list[str] = field(default_factory=list)  # the events whose conditions hold now
    news_since_ns: int = 0  # for a source whose clock is slow: its events from then on are no old news
    # As it was learned. None before that.
    signal_kind: Kind | None = None
    rate_hz: float | None = None
    nominal_hz: float | None = None
    triggered: bool | None = None


@dataclass(slots=True)
class Delivery:
    """What a worker or a replay hands to the hub. Handing it over again changes nothing."""

    run: str  # one replay, or one partition since a worker started on it afresh
    partition: str | None = None  # "topic/number"
    findings: list[Finding] = field(default_factory=list)
    samples: list[QuietWindow] = field(default_factory=list)
    health: list[Health] = field(default_factory=list)
    configs: dict[str, str] = field(default_factory=dict)  # by the ids that the findings' traces name
