# What every model behind an endpoint shares.
_target_: polyroute.backends.endpoint.Endpoint
name: ???                 # the name that responses are stored under
id: ???                   # the provider's id
provider: ${provider}
max_tokens: 4096
temperature: 0.0
top_p: null
seed: null
thinking: null            # true or false; null leaves the server's default
logprobs: false
extra_body: {}
input_price: null         # dollars per million tokens; default: the list price in genai-prices, if it has one
output_price: null
cache_read_price: null    # of prompt tokens in the provider's cache; see provider.priced_cache
cache_write_price: null
call_price: null          # dollars per call, where tokens have no price
expected_tokens: 400      # a reply's length, for dry_run
