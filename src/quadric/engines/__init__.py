"""Dask and Spark as sources of batches. The core does the rest."""
