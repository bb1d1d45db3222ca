"""Measures skdisc beside its rivals: `python -m benchmarks --help`."""
