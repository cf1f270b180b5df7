"""From scopes and sizes alone: which tables matter, in what order, and by which contractions."""
