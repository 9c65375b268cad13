# What the hub's benchmarks share.
defaults: [base, _self_]
path: null                # a local folder to read in place of the hub
revision: null
