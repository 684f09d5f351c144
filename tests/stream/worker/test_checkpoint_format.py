"""A checkpoint's layout changes only together with its format number."""

import hashlib

import msgspec
from msgspec import inspect

from gridcls.readers.messages.c37118_format import _Saved
from gridcls.readers.messages.decoder import _DecoderState
from gridcls.stream.worker.partition import CHECKPOINT_FORMAT, Checkpoint

# After a change of layout, raise CHECKPOINT_FORMAT and put the new pair here.
PINNED = 4, "b0603e333636004f"


def layout(kind):
    """All that decides how a value is written. The names of what is saved by position are no part of it."""
    if fields := getattr(kind, "fields", None):
        named = not getattr(kind, "array_like", False)
        return [(field.encode_name if named else "", layout(field.type)) for field in fields]
    if isinstance(kind, inspect.EnumType):
        return [member.value for member in kind.cls]
    if isinstance(kind, inspect.Type):
        return type(kind).__name__, [
            layout(getattr(kind, name)) for name in kind.__struct_fields__ if name != "cls"
        ]
    return [layout(item) for item in kind] if isinstance(kind, tuple) else kind


def digest(*kinds):
    return hashlib.sha256(repr([layout(inspect.type_info(kind)) for kind in kinds]).encode()).hexdigest()[:16]


def test_the_layout_is_that_of_its_format_number():
    assert (CHECKPOINT_FORMAT, digest(Checkpoint, _DecoderState, _Saved)) == PINNED


def test_a_new_name_is_no_change_of_layout_but_a_new_field_is():
    def state(*fields):
        return digest(msgspec.defstruct("State", fields, array_like=True))

    assert state(("base", float)) == state(("reference", float)) != state(("base", float), ("age", float))
