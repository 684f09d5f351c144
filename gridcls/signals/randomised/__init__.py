"""Windows for pretraining the base models, with everything drawn at random that differs between sites.

This is no model of one grid: only what physics fixes is the same from window to window.
Shapes: N windows, 3 phases, T samples. A drawn value is (N, 1, 1). Quantities are per unit of their level
before the event.
"""
