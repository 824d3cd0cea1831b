"""One round's passes over the updates: survey, plan, combine and assemble, whole or in shards."""
