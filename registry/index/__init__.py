"""The SQL schema, its reads and writes, and the query language."""
