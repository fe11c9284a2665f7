"""Say what a search found in the user's terms, and remember it for later batches."""
