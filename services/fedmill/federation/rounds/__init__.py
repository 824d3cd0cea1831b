"""Rounds: their states, their clock, their sample of sites, and the protocols that drive them."""
