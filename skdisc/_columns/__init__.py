"""Reads tables column by column, by value, whatever holds them."""
