"""Real variables, turned into likelihoods over their discrete parents before any planning."""
