from polyroute.rows.layout import Layout  # noqa: F401
