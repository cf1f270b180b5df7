"""A model that is typed a few statements at a time, in which a later definition replaces an earlier one."""
