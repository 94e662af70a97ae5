"""Nearest-neighbour search over vectors, and search for a detail by patch features."""
