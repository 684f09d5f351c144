"""Reads partitions of the input through the engine, and checkpoints them."""
