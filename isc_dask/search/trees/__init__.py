"""One tree over pieces for each view, and its cut into groups."""
