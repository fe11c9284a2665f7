"""The search: counts in, clusters out."""
