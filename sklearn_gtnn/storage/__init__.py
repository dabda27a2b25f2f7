"""Model files and pickles, and all that only their older formats need."""
