"""What puts the parts together: the search for terms, the ready-made pipeline, streaming."""
