"""HTTP to the coordinator: retries, and resumable uploads and downloads."""
