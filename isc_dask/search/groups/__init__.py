"""Clusters of any shape that valleys part."""
