"""The arithmetic: contractions, the loop over a plan, folding, and drawing from tables."""
