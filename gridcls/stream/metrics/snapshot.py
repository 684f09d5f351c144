"""What the daemon knows about itself, as values for the metrics and health endpoints.

The daemon's loop builds a new `Snapshot` about twice a second and hands it to `Exporter.update`.
Nothing in it changes afterwards. Counts are totals since the process started. Times named `*_at`
are wall-clock seconds since 1970, and 0 means never.
"""

from dataclasses import dataclass, field

from gridcls.store.paging import Active

# Every reason for which input is masked, dropped or refused. Anything else is counted as "other".
REASONS = (
    "undecodable", "too_large", "too_deep", "bad_time", "bad_source", "bad_value",
    "no_channels", "wrong_rate",
    "too_many_sources", "offsets_lost", "missing", "sentinel", "all_zero", "zero_value", "frozen",
    "reference_changed",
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
class WorkerStats:
    partitions: int = 0  # assigned to this worker; a spare worker has none
    lag_messages: int = 0
    lag_s: float = 0.0  # for how long the next message has been seen to wait
    # Behind an open transaction: the partition, one of its sources, and for how many seconds.
    blocked: list[tuple[str, str, float]] = field(default_factory=list)
    messages: int = 0
    samples: int = 0  # accepted
    windows: int = 0  # whole enough to classify, whether or not there is a model
    message_at: float = 0.0
    window_at: float = 0.0
    sources: int = 0
    triggered_only: bool = False  # silence is then no fault
    problems: dict[str, int] = field(default_factory=dict)  # by REASONS
    # From a message's arrival to the report of an event that it decided.
    latency: Histogram = field(default_factory=lambda: Histogram(LATENCY_BOUNDS_S, [0] * 10))
    # Of the model's best class, on sliding windows.
    confidence: Histogram = field(default_factory=lambda: Histogram(CONFIDENCE_BOUNDS, [0] * 8))
    expert_weight: dict[str, float] = field(default_factory=dict)  # the gate's weights, summed over windows


@dataclass
class HubStats:
    classes: list[str] = field(default_factory=list)  # the rules' and the active model's, and "unknown"
    events: dict[str, int] = field(default_factory=dict)  # by class when they opened, backlog included
    incidents: dict[str, int] = field(default_factory=dict)  # by the class of their first event
    # Read from the store, so they outlast a restart.
    active_counts: dict[str, int] = field(default_factory=dict)  # by severity
    active_incidents: list[Active] = field(default_factory=list)  # the gravest
    missed_incidents: int = 0  # critical ones that were found too late to page
    sources: int = 0
    # None of these is retired. The newest come first, so that old troubles cannot hide a new one.
    silent: dict[str, float] = field(default_factory=dict)  # with their silence in seconds
    blind: dict[str, str] = field(default_factory=dict)  # with what cannot be seen there
    de_energised: list[str] = field(default_factory=list)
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
class Snapshot:
    taken_at: float  # if this grows old, the loop is stuck
    started_at: float
    broker_up: bool = False
    model: str | None = None  # the version in use
    model_refused: bool = False  # the active version is damaged, or is for another signal
    store_failing: bool = False  # the last write failed, as on a full disk
    worker: WorkerStats | None = None  # None under --role hub, and until the broker first answers
    hub: HubStats | None = None  # None under --role worker, likewise
