"""Greedy growth of a network: placing neurons, pruning them, and choosing among starts."""
