"""Stores and publishes what workers find, and drives learning."""
