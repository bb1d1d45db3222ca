"""Bins between edges that the user gives."""
