"""CPDs with few parameters, which are written with a keyword and a term for each parent."""
