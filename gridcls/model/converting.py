"""A classifier from a site with another rate, nominal frequency, window or set of channels.

Its weights stay as they are, and each window is converted to the form in which it learned.
"""

from typing import Any

from numpy.typing import ArrayLike

from gridcls.config.settings import Settings
from gridcls.model.estimator import ExTPACLClassifier
from gridcls.model.saved import from_bytes
from gridcls.model.validation import as_windows
from gridcls.signals.signal import Signal
from gridcls.signals.window_converter import WindowConverter


class ConvertingClassifier(ExTPACLClassifier):
    """What `fine_tune` and `with_pool` return is plain again, until it is saved and read by `for_site`."""

    site_signal: Signal
    converter: WindowConverter

    def _call(self, method: str, X: ArrayLike, *arguments: Any, **options: Any) -> Any:
        # On a plain copy, since those methods call each other with windows that are converted already.
        plain = ExTPACLClassifier()
        plain.__dict__.update(vars(self))
        return getattr(plain, method)(self.converter(as_windows(X, self.site_signal)), *arguments, **options)

    def assess(self, X: ArrayLike) -> Any:
        return self._call("assess", X)

    def nearest(self, X: ArrayLike, *arguments: Any, **options: Any) -> Any:
        return self._call("nearest", X, *arguments, **options)

    def agrees(self, X: ArrayLike, *arguments: Any, **options: Any) -> Any:
        return self._call("agrees", X, *arguments, **options)

    def with_pool(self, X: ArrayLike, *arguments: Any, **options: Any) -> Any:
        return self._call("with_pool", X, *arguments, **options)

    def fine_tune(self, X: ArrayLike, *arguments: Any, **options: Any) -> Any:
        return self._call("fine_tune", X, *arguments, **options)


def for_site(weights: bytes, settings: Settings) -> ExTPACLClassifier:
    """A classifier that takes windows in the common form of these settings. Raises ValueError if none can."""
    classifier, signal = from_bytes(weights), Signal.of(settings)
    samples, channels = classifier.fitted_.memory.windows.shape[1:]
    if classifier.signal in (signal, None) and (samples, channels) == (
        settings.window_samples,
        len(signal.channels),
    ):
        return classifier
    if classifier.signal is None:
        raise ValueError(f"it names no signal, and takes only windows of {samples} by {channels}")
    converting = ConvertingClassifier()
    converting.__dict__.update(vars(classifier))
    converting.site_signal = signal
    converting.converter = WindowConverter(signal, settings.window_samples, classifier.signal, samples)
    return converting
