"""Kafka messages as blocks: a module for each format, and the decoder that chooses among them."""
