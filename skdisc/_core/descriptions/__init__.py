"""What a fitted step does, as data, and the names and digests that follow from it."""
