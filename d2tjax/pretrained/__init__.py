"""Pretrained models: their files, and their weights as ours."""
