"""Rows as the API shows them. These fields are the public contract."""
