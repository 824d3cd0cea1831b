"""The accounts of differential privacy: of a run, of its ancestry, and of a site over all runs."""
