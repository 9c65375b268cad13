# Any dataset on the hub, by its columns. docs/datasets.md has an example.
defaults: [hub, /layout@_here_, _self_]
_target_: polyroute.datasets.columns.ColumnDataset
source: ???               # the hub's id, such as facebook/belebele
split: test
available: []             # its configs, one per language; default: those that the hub lists
config: null              # or the one config whose rows name their language
default_languages: []     # default: all
parallel: true            # whether rows with one id, or else at one position, are translations
