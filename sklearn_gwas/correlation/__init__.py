"""Genetic correlation: split and smooth on individuals, LD score regression on summary data."""
