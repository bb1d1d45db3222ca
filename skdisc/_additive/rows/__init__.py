"""The training rows. The rest of the search sees them only through `rows.Rows`."""
