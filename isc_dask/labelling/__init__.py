"""Give rows their clusters."""
