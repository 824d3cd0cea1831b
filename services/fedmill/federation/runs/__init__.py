"""Runs: an operator's commands, the lifecycle, and the kinds of run."""
