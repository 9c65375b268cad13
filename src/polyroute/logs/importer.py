from polyroute.exchange.importer import import_responses  # noqa: F401
