_target_: polyroute.generation.backend.recorded
name: ???                 # the `model` of imported rows
