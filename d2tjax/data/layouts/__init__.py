"""Readers of the layouts that public corpora come in. Each yields examples as it reads."""
