"""Eliminations under the evidence of one case."""
