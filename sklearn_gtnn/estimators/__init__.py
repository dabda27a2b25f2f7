"""The five estimators, and the fit that they share."""
