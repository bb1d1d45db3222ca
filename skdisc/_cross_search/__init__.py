"""CrossSearch, which writes the search's terms as columns, and the pipeline built on it."""
