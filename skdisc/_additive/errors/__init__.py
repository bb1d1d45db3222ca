"""The standard errors and tests of a finished fit."""
