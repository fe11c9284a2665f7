"""Runs the search over the blocks of a table, on threads or on a cluster."""
