"""LD panels, summary data, and what makes the two fit each other."""
