"""The state folder: SQLite with numbered migrations, and the model files."""
