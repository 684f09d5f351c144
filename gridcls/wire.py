"""Values as bytes, for checkpoints and for the topics between workers and hub."""

from typing import Any, TypeVar

import msgspec
import numpy as np

T = TypeVar("T")


class Checkpointed(msgspec.Struct, array_like=True, gc=False):
    """The base of all that a checkpoint holds. It is saved by position, so attributes can be renamed freely.

    Adding, removing or moving a field changes the checkpoint's format, whose number must then be raised.
    It is a tree, which the garbage collector need not walk.
    """


def pack(value: Any) -> bytes:
    return msgspec.msgpack.encode(value, enc_hook=_from_array)


def unpack(data: bytes | msgspec.Raw, kind: type[T]) -> T:
    """Raises ValueError for bytes that are not a value of this kind."""
    try:
        return msgspec.msgpack.decode(data, type=kind, dec_hook=_to_array)
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from None


def _from_array(array: Any) -> tuple[int, memoryview]:
    return array.shape[1], np.ascontiguousarray(array, "<f4").data


def _to_array(_: Any, value: Any) -> Any:
    columns, data = value
    return np.frombuffer(data, "<f4").reshape(-1, columns)
