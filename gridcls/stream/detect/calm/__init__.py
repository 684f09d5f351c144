"""The calm path: sources with nothing under way, whose hops are tracked many at a time, in arrays."""
