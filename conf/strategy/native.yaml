# Its wording is in each language's file.
_target_: polyroute.generation.strategies.Native
name: native
