"""A wide layer of untuned neurons under a Bayesian output layer, with scales set by evidence."""
