"""What happens to sites, runs, rounds, tasks, models and jobs: plain functions over a transaction.

A function that changes a run takes it already locked (``lookup.lock``), or locks it first thing.
``lifecycle.advance`` is the one place that decides what a run does next.
"""
