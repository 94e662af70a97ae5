"""Verbal descriptions of style: Wölfflin's five pairs, colour statistics, and a small vocabulary of attributes."""
