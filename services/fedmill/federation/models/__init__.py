"""A run's models: their names, evaluations, downloads and retention."""
