"""Sums of terms: the search for crosses, and the ready-made pipeline."""
