"""Scoring runs and files of outputs."""
