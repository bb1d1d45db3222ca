"""Fitting a pipeline from batches: one driver, over a stream or over Dask."""
