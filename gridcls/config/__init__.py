"""gridcls.toml as typed, validated settings."""
