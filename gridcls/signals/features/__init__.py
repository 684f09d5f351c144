"""The physical tracks that the model and the review queue see of a window."""
