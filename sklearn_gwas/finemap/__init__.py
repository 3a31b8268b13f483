"""Fine-mapping: one single-effects engine, SparsePro, SuSiE, annotations and credible sets."""
