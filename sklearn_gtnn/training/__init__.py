"""Training through skorch: the net, its batches and monitors, and the solvers."""
