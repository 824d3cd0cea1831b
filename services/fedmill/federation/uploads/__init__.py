"""Uploads of tensor files: header checks, streaming value checks, spooling to disk, and parts."""
