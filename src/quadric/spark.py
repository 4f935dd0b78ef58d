"""Fitting and predicting on Spark data frames. Needs the extra `spark`."""

from quadric.errors import needing

with needing("spark", "pyspark", "pandas"):
    from quadric.engines.spark import fit, moments, predict

__all__ = ["fit", "moments", "predict"]
