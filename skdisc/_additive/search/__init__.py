"""The search for crosses."""
