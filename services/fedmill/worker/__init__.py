"""Claims a job, calls aggregation, commits the result. Celery and the built-in worker only wake it."""
