"""From a user's table to scaled numbers."""
