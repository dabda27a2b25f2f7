"""Parameters, presets and sizing, resolved once into one record."""
