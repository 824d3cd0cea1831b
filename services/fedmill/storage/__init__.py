"""Where everything that matters is kept: the tables, the database and the blob store."""
