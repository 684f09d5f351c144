"""The slow time scale's part in the engine. `signals/slow/` has its detectors."""
