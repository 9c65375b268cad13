from polyroute.rows.cells import NO_NUMBER, cell_text, column_key, parse_structure  # noqa: F401
