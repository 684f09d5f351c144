"""When the model's answer counts. Serving and the gate share this rule."""

from collections.abc import Iterable

from gridcls.config.settings import Settings
from gridcls.model.assessment import Assessment
from gridcls.signals.samples import NORMAL


def confident_classes(
    assessment: Assessment, classes: Iterable[object], settings: Settings
) -> list[str | None]:
    """The class that it gives each window; None where it says `normal`, is unsure, or finds it novel."""
    names = [str(name) for name in classes]
    sure = (assessment.proba.max(1) >= settings.events.name_confidence) & ~assessment.unknown
    return [
        names[best] if speaks and names[best] != NORMAL else None
        for best, speaks in zip(assessment.proba.argmax(1), sure, strict=True)
    ]
