"""The review screen of `gridcls label`."""
