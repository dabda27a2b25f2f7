"""Second-order training of one network: Jacobians, least squares and Levenberg–Marquardt."""
