"""Clusters that stand above a background in each of their columns."""
