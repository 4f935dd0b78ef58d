"""Plots, each of which draws on `ax`, or on a new figure, and returns the axes."""

from quadric.report.effects import effects
from quadric.report.learning import path, posterior
from quadric.report.plots import boundary, calibration, confusion, roc

__all__ = ["boundary", "calibration", "confusion", "effects", "path", "posterior", "roc"]
