"""The systems that need no network."""
