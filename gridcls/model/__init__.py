"""ExT-PACL: the network, its training, the estimator and its saved form."""
