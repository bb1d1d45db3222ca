"""Bags of ids: one-hot rows, embedding tables and their reductions."""
