"""CPDs that are written as formulas, with `:=` or in their cells, and the ways in which those are worked out."""
