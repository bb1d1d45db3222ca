"""Writes a plan as a sqlglot tree. Only `to_sql` imports this, as sqlglot is optional."""
