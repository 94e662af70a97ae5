"""Persistent storage: the database and its SQL, the cache, model directories and output files."""
