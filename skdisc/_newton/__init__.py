"""The exact solver: Newton steps on blocks of columns."""
