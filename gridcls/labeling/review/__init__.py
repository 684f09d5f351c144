"""Which event an operator is asked about next."""
