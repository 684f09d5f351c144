"""Accuracy and speed of the classifier. `docs/model.md` has the commands and their results."""
