"""Races against other toolkits; see docs/results.md."""
