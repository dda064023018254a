"""Searches over any autoregressive decoder."""
