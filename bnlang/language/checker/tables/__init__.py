"""Tables, definitions and loss blocks, as CPDs. `table_reader.py` hands each to the reader of its kind."""
