"""A tensor file on its way in: what is admitted, the check as it streams, its spool, and its parts."""
