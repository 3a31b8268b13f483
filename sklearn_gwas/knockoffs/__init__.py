"""Groups, knockoff constructions, the sampler and the filter."""
