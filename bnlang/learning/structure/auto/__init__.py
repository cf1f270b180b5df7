"""The method `auto`: the classifier of least cross-validated log-loss."""
