"""Gene-based tests, and the steps that condition a gene on its surroundings."""
