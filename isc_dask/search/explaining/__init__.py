"""Weigh bumps against groups, and arrange those that stand into one tree."""
