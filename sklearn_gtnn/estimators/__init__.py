"""The scikit-learn side: parameters, preprocessing, the estimators, and saving."""
