"""Deterministic map-reduce over shards, on threads or on a Dask cluster."""
