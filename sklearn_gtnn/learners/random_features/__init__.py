"""A wide layer of untuned neurons and a Bayesian output layer: a Gaussian process as a network."""
