"""What the daemon knows about itself, as values for the metrics and health endpoints.

The daemon's loop builds a new `Vitals` about twice a second and hands it to `Exporter.update`.
Nothing in it changes afterwards. Counts are totals since the process started. Times named `*_at`
are wall-clock seconds since 1970, and 0 means never.
"""

from dataclasses import dataclass, field

# Every reason for which input is masked, dropped or refused. Anything else is counted as "other".
REASONS = (
    "undecodable", "too_large", "too_deep", "bad_time", "bad_source", "bad_value",
    "no_channels", "wrong_rate",
    "too_many_sources", "split_source", "offsets_lost", "missing", "sentinel", "all_zero", "frozen",
    "stat_invalid", "sync_lost", "gap", "dropped_frame", "duplicate", "late", "clock_jump", "other",
)  # fmt: skip
LATENCY_BOUNDS_S = (0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0)
CONFIDENCE_BOUNDS = (0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)


@dataclass
class Histogram:
    bounds: tuple[float, ...]
    counts: list[int]  # one for each bound, not cumulative, and a last one for the rest
    total: float = 0.0


@dataclass
class WorkerVitals:
    partitions: int = 0  # assigned to this worker; a spare worker has none
    lag_messages: int = 0
    lag_s: float = 0.0  # the age of the newest message read, while there are more behind it; else 0
    messages: int = 0
    samples: int = 0  # accepted
    windows: int = 0  # whole enough to classify, whether or not there is a model
    message_at: float = 0.0
    window_at: float = 0.0
    sources: int = 0
    triggered_only: bool = False  # silence is then no fault
    problems: dict[str, int] = field(default_factory=dict)  # by REASONS
    # From a message's Kafka timestamp to the report of an event that it decided.
    latency: Histogram = field(default_factory=lambda: Histogram(LATENCY_BOUNDS_S, [0] * 10))
    # Of the model's best class, on sliding windows.
    confidence: Histogram = field(default_factory=lambda: Histogram(CONFIDENCE_BOUNDS, [0] * 8))
    expert_weight: dict[str, float] = field(default_factory=dict)  # the gate's weights, summed over windows


@dataclass
class IncidentView:
    """An incident that has an open event, or whose last event was stored in the past five minutes."""

    id: str
    area: str
    names: list[str]  # the classes of its events, by the system's answer; that of its deepest event first
    rule_classes: list[str]
    source: str  # of its deepest event
    sources: int
    residual_pu: float | None  # the lowest of its events
    stored_at: float  # of its first event


@dataclass
class HubVitals:
    classes: list[str] = field(default_factory=list)  # the rules' and the active model's, and "unknown"
    events: dict[str, int] = field(default_factory=dict)  # by class when they opened, backlog included
    incidents: dict[str, int] = field(default_factory=dict)  # by the class of their first event
    # Newest first, at most 200, without those from a backlog. Read from the store, so they outlast a restart.
    recent_incidents: list[IncidentView] = field(default_factory=list)
    sources: int = 0
    stale_sources: int = 0  # continuous ones heard in the past day, but with no good sample for a minute
    stalest: dict[str, float] = field(
        default_factory=dict
    )  # at most 20 of those, with their silence in seconds
    split_sources: int = 0  # sources whose samples come on several partitions
    lag_messages: int = 0  # workers' reports not yet read; 0 where one process runs both roles
    unpublished: int = 0  # events waiting for the broker
    pool: dict[str, int] = field(default_factory=dict)  # windows by class
    review_queue: int = 0
    labels: int = 0
    drifting: bool = False
    training: bool = False
    # By outcome: "promoted", "held", "refused", "insufficient", "failed".
    fine_tunes: dict[str, int] = field(default_factory=dict)
    last_fine_tune_failed: bool = False
    disk_bytes: int = 0
    disk_cap_bytes: int = 0
    disk_free_bytes: int = 0


@dataclass
class Vitals:
    taken_at: float  # if this grows old, the loop is stuck
    started_at: float
    broker_up: bool = False
    model: str | None = None  # the version in use
    model_refused: bool = False  # the active version is damaged, or is for another signal
    store_failing: bool = False  # the last write failed, as on a full disk
    worker: WorkerVitals | None = None  # None under --role hub, and until the broker first answers
    hub: HubVitals | None = None  # None under --role worker, likewise
