"""Runnable examples. A regular package, so that no installed one hides it."""
