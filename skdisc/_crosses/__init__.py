"""Feature crosses: their syntax, their output columns and the expander."""
