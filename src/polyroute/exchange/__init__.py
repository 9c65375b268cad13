"""Import and export: responses into the store from files, and out of it again."""
