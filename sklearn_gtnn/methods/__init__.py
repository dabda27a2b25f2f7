"""The three ways to fit, and the choice among them by held-out error."""
