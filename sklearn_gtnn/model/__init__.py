"""The fitted model: its predictions and their uncertainty."""
