"""Fitting and predicting on Dask; `skdisc.dask` is its public face."""
