"""Reading svmlight files: bytes from a source, blocks of lines, and rows."""
