"""Fitting and predicting on Dask arrays and data frames. Needs the extra `dask`."""

from quadric.errors import needing

with needing("dask", "dask", "pandas"):
    from quadric.engines.dask import fit, moments, predict, predict_proba

__all__ = ["fit", "moments", "predict", "predict_proba"]
