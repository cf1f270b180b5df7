"""Batches -> statistics -> network: parameters, structure, prediction and evaluation."""
