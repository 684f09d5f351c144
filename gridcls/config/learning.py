"""The sections that govern what the system teaches itself."""

from typing import Literal

from pydantic import Field

from gridcls.config.section import Section


class Gate(Section):
    """The promotion gate: how much worse than the active version a candidate may be, and still pass."""

    new_tolerance: float = Field(0.05, ge=0, le=1)
    """The largest allowed drop in cross-validated accuracy on newly labelled incidents."""
    earlier_tolerance: float = Field(0.05, ge=0, le=1)
    """The largest allowed drop in mean per-class recall on the earlier labels."""
    quiet_tolerance: float = Field(0.02, ge=0, le=1)
    """The largest allowed rise in the false alarm rate on held-out quiet windows; at least one window."""
    significance: float = Field(0.02, ge=0.001, le=0.5)
    """The largest p-value that passes the permutation test against shuffled labels."""
    folds: int = Field(3, ge=2, le=10)
    """Cross-validation folds for the new labels. A fine-tune costs one fit per fold, plus one."""


class Pool(Section):
    """The windows that move the prototypes between fine-tunes."""

    confidence: float = Field(0.7, gt=0, le=1)
    """The model confidence that a window needs to enter the pool."""
    per_class: int = Field(40, ge=1, le=5000)
    """The most windows of one class. The oldest are evicted first."""
    per_source: int = Field(25, ge=1)
    """The most windows of one class from one source."""
    max_shift: float = Field(0.5, ge=0, le=1)
    """How far a prototype may move from its labelled examples, as a share of the way to the next class."""


class Drift(Section):
    """Detection of a changed operating point. It asks for labels, and changes no model."""

    enabled: bool = True
    """Whether to detect drift."""
    delta: float = Field(0.002, gt=0, lt=1)
    """The ADWIN detector's significance level. Lower detects later, with fewer false alarms."""
    voltage_change: float = Field(0.03, gt=0)
    """The smallest lasting step in a source's voltage that counts as drift, as a share of that voltage."""
    current_change: float = Field(0.2, gt=0)
    """The same for its current."""
    angle_change_deg: float = Field(8.0, gt=0, le=180)
    """The same for the angle between its voltage and current."""
    confidence_change: float = Field(0.15, gt=0, le=1)
    """The smallest fall in the model's mean confidence that counts as drift."""


class Learning(Section):
    """Fine-tuning and promotion."""

    enabled: bool = True
    """Whether the daemon fine-tunes, fills the pool and moves prototypes. `gridcls train` always works."""
    promotion: Literal["auto", "manual"] = "auto"
    """With `manual`, a version that passes the promotion gate waits for `gridcls model promote`."""
    min_new_labels: int = Field(5, ge=1)
    """The number of new labels that starts a fine-tune."""
    interval_s: float = Field(21_600.0, gt=0)
    """With fewer new labels, a fine-tune starts this long after the previous one."""
    settle_s: float = Field(5.0, ge=0)
    """A fine-tune waits until no label has arrived for this long."""
    prototype_interval_s: float = Field(3600.0, gt=0)
    """The shortest time between two prototype updates."""
    timeout_s: float = Field(3600.0, gt=0)
    """A trainer that runs longer is stopped, and counts as failed."""
    niceness: int = Field(10, ge=0, le=19)
    """How far the trainer's priority is lowered, as with `nice`."""
    normal_weight: float = Field(0.3, gt=0, le=1)
    """The training weight of a quiet window, which is presumed normal. An operator's label has weight 1."""
    gate: Gate = Gate()
    pool: Pool = Pool()
    drift: Drift = Drift()
