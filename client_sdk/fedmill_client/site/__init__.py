"""A site's side: the task that its code sees, and the outlet through which all answers leave."""
