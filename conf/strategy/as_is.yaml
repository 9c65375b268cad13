# A logged request is sent with its own messages and settings. Any other question is a plain user message.
defaults: [base, _self_]
_target_: polyroute.generation.as_is.AsIs
name: as_is
settings: {}              # in place of the request's own: +strategy.settings.stop=null leaves that out
