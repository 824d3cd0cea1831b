"""Reads and writes spec files and weight files."""
