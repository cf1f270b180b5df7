"""Many cases at once, as one more axis of a plan."""
