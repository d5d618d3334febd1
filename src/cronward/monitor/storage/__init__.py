"""The database: its schema, its connections, and what is read from it and written to it."""
