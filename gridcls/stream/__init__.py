"""The daemon and `replay`: from blocks to events and incidents."""
