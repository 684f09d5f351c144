"""Looks at files or a topic, and drafts the settings that read them."""
