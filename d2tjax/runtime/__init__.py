"""Devices, training, checkpoints and the run folder."""
