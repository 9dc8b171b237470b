"""Reading a table from delimited text, a workbook, Parquet or NPZ, whole or in parts."""
