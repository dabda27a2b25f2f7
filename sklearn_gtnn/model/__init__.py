"""The fitted model: prediction, uncertainty, its stored state, and exports."""
