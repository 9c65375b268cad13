# What every dataset shares.
name: ???
languages: null           # default: the benchmark's default_languages, or all in a file or the store
limit: null               # questions per language
