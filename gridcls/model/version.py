"""A model version: a fitted classifier with the signal that it is for, as one checksummed file."""

import hashlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import msgspec

from gridcls.config.settings import Settings
from gridcls.errors import UserError

if TYPE_CHECKING:
    from gridcls.model.estimator import ExTPACLClassifier


class Manifest(msgspec.Struct, frozen=True):
    """What is kept beside the weights, and travels with them to the workers."""

    id: str
    sha256: str  # of the weights file
    shape: dict[str, Any]  # Settings.shape at training
    classes: list[str]
    parent: str | None = None

    @classmethod
    def describe(
        cls, version_id: str, weights: bytes, settings: Settings, classes: list[str], parent: str | None
    ) -> Self:
        return cls(version_id, hashlib.sha256(weights).hexdigest(), settings.shape, classes, parent)


@dataclass(frozen=True)
class ModelVersion:
    id: str
    classifier: "ExTPACLClassifier"

    @classmethod
    def verified(cls, manifest: Manifest, weights: bytes, settings: Settings) -> Self:
        """Raises UserError if the weights are damaged, or were trained on another signal."""
        if differences := settings.differences(manifest.shape):
            raise UserError(
                f"Model {manifest.id} was trained on another signal: {differences}. "
                "Restore those settings, or train a new model."
            )
        damaged = (
            f"Model {manifest.id} is damaged (%s). Restore it from a backup, or run `gridcls model rollback`."
        )
        if hashlib.sha256(weights).hexdigest() != manifest.sha256:
            raise UserError(damaged % "its checksum differs")

        from gridcls.model.converting import for_site  # imports torch, which rules alone do not need

        try:
            return cls(manifest.id, for_site(weights, settings))
        except ValueError as error:
            raise UserError(damaged % error) from None
