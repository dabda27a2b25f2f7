"""Correcting an ensemble by its errors near a row."""
