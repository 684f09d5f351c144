"""The base of everything that a worker's checkpoint holds."""

import msgspec


class Checkpointed(msgspec.Struct, array_like=True, gc=False):
    """Saved by position, so that an attribute can be renamed freely.

    Adding, removing or moving a field changes the checkpoint's format, whose number must then be raised.
    It is a tree, which the garbage collector need not walk.
    """
