"""When the model's answer counts. Serving and the gate share this rule."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from gridcls.config.settings import Settings
from gridcls.model.assessment import Assessment
from gridcls.signals.samples import NORMAL


def is_sure(assessment: Assessment, settings: Settings) -> NDArray[np.bool_]:
    return np.asarray((assessment.proba.max(1) >= settings.events.name_confidence) & ~assessment.unknown)


def confident_classes(
    assessment: Assessment, classes: Iterable[object], settings: Settings
) -> list[str | None]:
    """The class that it gives each window; None where it says `normal`, is unsure, or finds it novel."""
    names = [str(name) for name in classes]
    return [
        names[best] if speaks and names[best] != NORMAL else None
        for best, speaks in zip(assessment.proba.argmax(1), is_sure(assessment, settings), strict=True)
    ]
