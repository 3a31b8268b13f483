"""The check of z against LD that comes before any fit."""
