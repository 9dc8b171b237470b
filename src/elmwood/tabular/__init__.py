"""Tables: reading files, inferring column types, and encoding columns as numbers."""
