"""What is shown to people: plots, traces, scores and status."""
