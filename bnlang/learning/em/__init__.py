"""Expectation-maximisation, for the rows with missing cells that counting cannot pass over."""
