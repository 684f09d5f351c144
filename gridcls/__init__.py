"""Names power-grid disturbances and learns from a few operator labels."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gridcls.model.estimator import ExTPACLClassifier
    from gridcls.signals.signal import Signal

__all__ = ["ExTPACLClassifier", "Signal"]


def __getattr__(name: str) -> Any:
    # torch takes seconds to import, and most commands never need it.
    if name == "ExTPACLClassifier":
        from gridcls.model.estimator import ExTPACLClassifier

        return ExTPACLClassifier
    if name == "Signal":
        from gridcls.signals.signal import Signal

        return Signal
    raise AttributeError(f"module 'gridcls' has no attribute {name!r}")
