"""Settings: their schema, and how recipes and overrides resolve to it."""
