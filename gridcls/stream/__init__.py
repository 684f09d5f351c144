"""From messages and files to events and incidents."""
