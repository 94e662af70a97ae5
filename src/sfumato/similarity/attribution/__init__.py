"""Inference about one work from the rest of a collection: its likely artist, its typicality and its date."""
