"""A fitted model as text, HTML or a data frame."""
