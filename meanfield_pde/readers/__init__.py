"""Users' text and matrix files, as plain tables and arrays."""
