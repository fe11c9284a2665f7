"""Questions to a fitted model: trees of clusters and neighbours."""
