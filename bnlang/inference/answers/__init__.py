"""A module for each kind of query."""
