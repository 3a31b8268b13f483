"""Files to tables and arrays, and back."""
