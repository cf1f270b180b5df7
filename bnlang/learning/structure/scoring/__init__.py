"""How well a variable fits its parents, which every search asks."""
