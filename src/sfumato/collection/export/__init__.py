"""Output from a collection: tables, vectors, page payloads, static sites, dossiers and backups."""
