"""The base models: the paper's network, pretrained on simulated events, one for each kind of grid signal."""
