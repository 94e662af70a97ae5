"""The read-only model of a collection: its snapshot, picture table, identity groups and selections."""
