"""What the daemon knows about itself, as values for the metrics and health endpoints.

The daemon's loop builds a new `Snapshot` between bursts and after new events, for `Exporter.update`.
Nothing in it changes afterwards. Counts are totals since the process started. Times named `*_at`
are wall-clock seconds since 1970, and 0 means never.
"""

from dataclasses import dataclass, field

from gridcls.store.alerting import Active


@dataclass
class WorkerStats:
    partitions: int = 0  # assigned to this worker; a spare worker has none
    lag_messages: int = 0
    lag_s: float = 0.0  # for how long the next message has been seen to wait
    # Behind an open transaction: the partition, one of its sources, and for how many seconds.
    blocked: list[tuple[str, str, float]] = field(default_factory=list)
    awaiting_schemas: int = 0  # partitions held back because the schema registry fails
    message_at: float = 0.0
    window_at: float = 0.0
    sources: int = 0
    triggered_only: bool = False  # silence is then no fault
    sample_interval_s: float = 0.0  # of its fastest continuous source


@dataclass
class HubStats:
    classes: list[str] = field(default_factory=list)  # the rules' and the active models', and "unknown"
    events: dict[str, int] = field(default_factory=dict)  # by class when they opened, backlog included
    incidents: dict[str, int] = field(default_factory=dict)  # by the class of their first event
    # Read from the store, so they outlast a restart.
    active_counts: dict[str, int] = field(default_factory=dict)  # by severity, or "muted"
    active_incidents: list[Active] = field(default_factory=list)  # the gravest
    missed_incidents: int = 0  # critical ones that were found too late to page
    sources: int = 0
    # None of these is retired, and none that alerts is muted. The newest come first, so that
    # old troubles cannot hide a new one.
    silent: dict[str, float] = field(default_factory=dict)  # with their silence in seconds
    blind: dict[str, str] = field(default_factory=dict)  # with what cannot be seen there
    de_energised: list[str] = field(default_factory=list)
    muted: dict[str, float] = field(default_factory=dict)  # with the time at which that ends
    silent_but_muted: int = 0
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
    models: list[str] = field(default_factory=list)  # the versions in use, one for each kind at most
    model_refused: bool = False  # an active version is damaged, or is for another signal
    store_failing: bool = False  # the last write failed, as on a full disk
    worker: WorkerStats | None = None  # None under --role hub, and until the broker first answers
    hub: HubStats | None = None  # None under --role worker, likewise
