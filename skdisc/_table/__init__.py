"""Whole tables and categories into one-hot columns."""
