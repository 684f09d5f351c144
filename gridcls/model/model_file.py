"""A fitted classifier as one file. `ExTPACLClassifier.save` and `gridcls model export` write the same."""

from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from gridcls.model.sealed_file import SealedFile

if TYPE_CHECKING:
    from gridcls.model.estimator import ExTPACLClassifier

_SEALED = SealedFile("model", 256, "`gridcls model export` or `ExTPACLClassifier.save`")


class ModelFile(msgspec.Struct, frozen=True):
    weights: bytes  # as `saved.to_bytes` gives them
    # The rest is known only of a site's version.
    version: str | None = None
    passed: bool = False  # that site's promotion gate
    examples: list[str] = []  # the item of each labelled row that it was fitted on, and "" for the others

    def to_bytes(self) -> bytes:
        return _SEALED.seal(msgspec.msgpack.encode(self))


def read(path: Path, device: str = "cpu") -> tuple[ModelFile, "ExTPACLClassifier"]:
    """Raises ValueError for a file that is damaged, too large or of something else."""
    payload = _SEALED.read(path)

    from gridcls.model.saved import from_bytes  # imports torch

    try:
        file = msgspec.msgpack.decode(payload, type=ModelFile)
        return file, from_bytes(file.weights, device)
    except (msgspec.MsgspecError, ValueError) as error:
        raise ValueError(f"{path} cannot be loaded ({error}).") from None
