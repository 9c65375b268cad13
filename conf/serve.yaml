defaults:
  - common
  - _self_
  - model: deepseek
  - provider: openrouter

router: ???               # the folder that train wrote, an MLflow URI, or latest; with none, record= makes a log
route: null               # in place of a router: one strategy to ask, such as translate
rule: null                # in place of the router's own rule, an untrained one: retry, majority or agreement
tolerance: null           # moves an economy router: the points of accuracy that it may give up
max_cost: null            # or the share of the best route's cost that it may spend
models: {}                # changes to the router's models, or where new ones are: +models.big.provider=openai
default_model: null       # takes unrouted requests that name an unknown model, which otherwise get a 404
models_dir: null          # where this machine keeps the features' NLP models
host: 127.0.0.1           # the address to listen on
port: 8080                # 0 picks a free one
api_key_env: POLYROUTE_API_KEY   # clients must send this variable's value as a bearer key, if it is set; null: no key on any host
allowed_hosts: []         # without a key: the domains that a request's Host header may name
route_with_tools: false   # route a question although its request offers tools, as Open WebUI's all do
translate_reply: null     # one more call translates the reply of a route that asks in another language; true: of any route
fail_over: true           # other models stand in when one fails an unrouted request that did not name it
cors_origins: []          # the web pages that may call this server, such as https://app.example.com
max_request_bytes: 20000000   # a larger request gets a 413
deadline: 300             # seconds for a whole request, and for the process to end after SIGTERM
max_queue: 128            # requests that wait for each model, beyond its provider.concurrency
workers: 1                # processes that score responses, on Linux; 0 does it in a thread
spending:
  limit: null             # dollars
  per: day                # hour or day
  then: refuse            # past the limit: refuse, or cheapest to ask only the cheapest route
  allow: []               # request fields, tool types and embedding models that you know to cost nothing extra
audit:
  share: null             # ask the other routes on this share of routed requests; default: 0.02 with a promise
  then: reference         # once the promise is broken or void: reference to serve that route, or warn
  function: null          # MODULE.NAME: compares two free-text replies, as grader.function does
  judge: null             # or a model that compares them; default: the one that the router was trained with
shadow: false             # clients get the reference's reply; the router's choice and cost are only counted
state: null               # a database URL for what proxies share; default: state.db in the project
record: null              # a .jsonl file to append requests and replies to, for `polyroute import`

hydra:
  job: {name: serve}
