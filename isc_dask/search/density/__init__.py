"""Density in one column at a time."""
