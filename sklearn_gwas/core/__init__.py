"""Errors, parameter checks, the block runner and the kernels that several packages share."""
