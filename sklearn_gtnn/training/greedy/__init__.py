"""Growing a network: neurons are placed where the error is, and Levenberg–Marquardt tunes them."""
