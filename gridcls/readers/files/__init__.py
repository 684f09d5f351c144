"""Recordings as blocks, and label files as spans: a module for each format."""
