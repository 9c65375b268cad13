"""The report's sections. Each is a function from a `Study` to a `Section`."""
