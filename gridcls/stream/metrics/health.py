"""Whether the daemon is alive, and whether it is doing its job. An empty list of reasons means yes."""

from gridcls.config.settings import MIN_WINDOW_SAMPLES, Settings
from gridcls.stream.metrics.snapshot import Snapshot, WorkerStats

STUCK_AFTER_S = BLOCKED_AFTER_S = 60.0


def window_patience_s(settings: Settings) -> float:
    """How long a healthy worker may go without a window."""
    return 60 + settings.quality.lateness_s + 2 * settings.window_s


def is_classifying(worker: WorkerStats, now: float, patience_s: float) -> bool:
    if not worker.partitions:
        return False
    # Triggered sources may be silent for months, so only a message that led to no window counts against them.
    expected_at = worker.message_at if worker.triggered_only else now
    return expected_at - worker.window_at <= patience_s + MIN_WINDOW_SAMPLES * worker.sample_interval_s


def why_unhealthy(snapshot: Snapshot, now: float) -> list[str]:
    """Only what a restart could mend."""
    still_s = now - snapshot.taken_at
    return [f"the main loop has not turned for {still_s:.0f} s"] if still_s > STUCK_AFTER_S else []


def why_unready(snapshot: Snapshot, now: float, patience_s: float) -> list[str]:
    worker, hub = snapshot.worker, snapshot.hub
    checks = {
        "Kafka does not answer": not snapshot.broker_up,
        "still starting": not (worker or hub),
        "the store cannot be written": snapshot.store_failing,
        "the active model version was refused": snapshot.model_refused,
        "no partition is assigned": worker and not worker.partitions,
        "an open transaction holds input back": worker
        and any(s > BLOCKED_AFTER_S for *_, s in worker.blocked),
        "the schema registry holds input back": worker and worker.awaiting_schemas,
        "nothing is being classified": worker and not is_classifying(worker, now, patience_s),
        "every source is silent": hub
        and not worker
        and 0 < hub.sources == len(hub.silent) + hub.silent_but_muted,
    }
    return why_unhealthy(snapshot, now) + [reason for reason, applies in checks.items() if applies]
