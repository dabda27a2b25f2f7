"""Correcting an ensemble by its errors at the nearest training rows."""
