"""Sparse networks: a large network imitates the unbounded model, and is then pruned."""
