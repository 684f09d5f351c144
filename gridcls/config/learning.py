"""The sections that govern what the system teaches itself."""

from typing import Literal

from pydantic import Field

from gridcls.config.section import Section


class Gate(Section):
    """How much worse than the active version a candidate may be, and still be promoted."""

    new_tolerance: float = Field(0.05, ge=0, le=1)
    """The share of newly labelled incidents, held out, that it may lose."""
    earlier_tolerance: float = Field(0.05, ge=0, le=1)
    """The mean recall by class that it may lose on the earlier labels."""
    quiet_tolerance: float = Field(0.02, ge=0, le=1)
    """The further share of held-out quiet windows that it may take for events; at least one window."""
    significance: float = Field(0.02, ge=0.001, le=0.5)
    """The greatest chance that guessing would have done as well on the held-out labels."""
    folds: int = Field(3, ge=2, le=10)
    """The parts into which the new labels are split. A fine-tune costs one fit for each, and one more."""


class Pool(Section):
    """The windows that move the prototypes between fine-tunes."""

    confidence: float = Field(0.7, gt=0, le=1)
    """How sure the model must be of a window to admit it."""
    per_class: int = Field(40, ge=1, le=5000)
    """The most windows of one class. The oldest leave first."""
    per_source: int = Field(25, ge=1)
    """The most windows of one class from one source."""
    max_shift: float = Field(0.5, ge=0, le=1)
    """How far a prototype may move from its labelled examples, as a share of the way to the next class."""


class Drift(Section):
    """The watch for a changed operating point. It asks for labels, and changes no model."""

    enabled: bool = True
    """Whether to watch."""
    delta: float = Field(0.002, gt=0, lt=1)
    """ADWIN's significance. Lower is slower and surer."""
    voltage_change: float = Field(0.03, gt=0)
    """The smallest lasting step in a source's voltage that counts, as a share of it."""
    current_change: float = Field(0.2, gt=0)
    """The same for its current."""
    angle_change_deg: float = Field(8.0, gt=0, le=180)
    """The same for the angle between its voltage and current."""
    confidence_change: float = Field(0.15, gt=0, le=1)
    """The smallest fall in the model's mean confidence that counts."""


class Learning(Section):
    """Fine-tuning and promotion."""

    enabled: bool = True
    """Whether the daemon fine-tunes, fills the pool and moves prototypes. `gridcls train` always works."""
    promotion: Literal["auto", "manual"] = "auto"
    """With `manual`, a version that passes the gate waits for `gridcls model promote`."""
    min_new_labels: int = Field(5, ge=1)
    """This many labels since the last fine-tune start the next."""
    interval_s: float = Field(21_600.0, gt=0)
    """Fewer labels than that start one this long after the last."""
    settle_s: float = Field(5.0, ge=0)
    """How long no label must have come before a fine-tune starts."""
    prototype_interval_s: float = Field(3600.0, gt=0)
    """The shortest time between two prototype updates."""
    timeout_s: float = Field(3600.0, gt=0)
    """A trainer that runs longer is stopped, and counts as failed."""
    niceness: int = Field(10, ge=0, le=19)
    """How far the trainer's priority is lowered, as with `nice`."""
    normal_weight: float = Field(0.3, gt=0, le=1)
    """What a window presumed normal counts for in training, where an operator's label counts 1."""
    gate: Gate = Gate()
    pool: Pool = Pool()
    drift: Drift = Drift()
