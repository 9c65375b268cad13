_target_: polyroute.backends.backend.recorded
name: ???                 # the `model` of imported rows
