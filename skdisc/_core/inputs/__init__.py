"""Reads matrices, labels and ids from any container, and takes rows of them."""
