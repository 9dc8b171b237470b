"""Tables: from the cells of a file or a frame to a matrix of numbers.

1. `files` reads a file's cells and finds its header. A frame or an array skips this step.
2. `column_types` infers each column's type and parses its cells, with `numbers` and `dates`.
   `conversion.parse_columns` runs that, and settles cells that can be read in two ways.
3. `encoder` chooses one of the `encodings` for each typed column, and builds the matrix.

`FrameEncoder` runs the last two steps for AutoELM. `TableModel` runs them for the command line,
with a `Schema` that remembers the training file. Only `model` imports scikit-learn.
"""
