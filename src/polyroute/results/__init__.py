"""What was trained and how well it did: `Run`, `Results`, `compare` and `describe`.

Import from the modules. `run`, `comparison` and `wording` load no pandas, so that `status` answers at once.
"""
