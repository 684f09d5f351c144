"""Each kind's model version in use, which changes only to one that has been verified."""

import logging
import time
from collections.abc import Callable, Mapping
from functools import partial

from gridcls.config.roles import Kind
from gridcls.config.settings import Settings
from gridcls.errors import UserError
from gridcls.model.version import Manifest, ModelVersion

log = logging.getLogger(__name__)

_RETRY_S = 10.0


class ActiveModel:
    def __init__(self, settings: Settings) -> None:
        self.version: ModelVersion | None = None
        self.file: tuple[Manifest | None, bytes] = None, b""  # what `version` was read from
        self._settings = settings
        self._refused: Manifest | None = None
        self._refused_at = 0.0

    @property
    def refused(self) -> bool:
        return self._refused is not None

    def follow(self, manifest: Manifest | None, weights: Callable[[], bytes]) -> None:
        """A version that fails its checks is passed over, and the one in use stays."""
        if manifest == self.file[0]:
            self._refused = None
            return
        if manifest and manifest == self._refused and time.monotonic() - self._refused_at < _RETRY_S:
            return
        try:
            file = manifest, weights() if manifest else b""
            self.version = ModelVersion.verified(manifest, file[1], self._settings) if manifest else None
        except UserError as error:
            if manifest != self._refused:
                meanwhile = (
                    f"{self.version.id} stays" if self.version else "no version of this site's is used"
                )
                log.error("%s Until then, %s.", error, meanwhile)
            self._refused, self._refused_at = manifest, time.monotonic()
        else:
            self.file, self._refused = file, None
            log.info(
                "Using model %s for %s sources",
                manifest.id if manifest else "none",
                self._settings.signal.kind,
            )


class ActiveModels:
    def __init__(self, settings: Settings) -> None:
        self.by_kind = {kind: ActiveModel(settings.of_kind(kind)) for kind in settings.kinds}

    @property
    def versions(self) -> dict[Kind, ModelVersion]:
        return {kind: model.version for kind, model in self.by_kind.items() if model.version}

    @property
    def refused(self) -> bool:
        return any(model.refused for model in self.by_kind.values())

    def follow(self, files: Mapping[Kind, tuple[Manifest | None, bytes]]) -> None:
        for kind, model in self.by_kind.items():
            manifest, weights = files.get(kind, (None, b""))
            model.follow(manifest, partial(bytes, weights))
