# What every provider shares. In each, thinking_on and thinking_off are what model.thinking adds to a request.
_target_: polyroute.backends.provider.Provider
name: ???
base_url: ???
api_key_env: null         # the variable that holds the key; never the key itself
needs_key: false
concurrency: 16
requests_per_minute: null
timeout: 600              # seconds per attempt
retries: 5
backoff: 1.0              # seconds before the first retry; it doubles each time
poll_url: null            # where to ask about a request that got HTTP 202
max_reply_megabytes: 32   # a larger reply is refused
token_limit_field: max_tokens   # or max_completion_tokens
responses_api: stateful   # for the proxy: stateless if its /responses stores no turns, and null if it has none
no_temperature: null      # a pattern for the model ids that take no temperature or top_p
thinks_by_default: null   # a pattern for those that do: a call with room for a short answer gets thinking_off
no_thinking_on: null      # for those that think without thinking_on, and may refuse it
always_thinks: null       # for those that cannot stop: a call for a short answer gets all of model.max_tokens
developer_role: developer # the role under which `developer` messages are sent; or system
# For those whose cache costs 0.1 times the input price to read, and 1.25 times to write: GPT from 5.6.
priced_cache: 'gpt-?(5\.([6-9]|\d\d)|[6-9](?!\d))'
hides_reasoning: false    # whether a model thinks without sending its reasoning
context_tokens: null      # warn of calls that reach this, for a server that drops the excess in silence
api_version: null         # added to the URL as ?api-version=
key_header: null          # a header that carries the key, besides Authorization
header_envs: {}           # further headers, each from an environment variable
batch: false              # buy through the provider's Batch API
batch_api: null           # its shape: openai, openrouter or vllm
batch_price: 0.5          # a batch's share of the live price
batch_requests: 50000     # the most requests in one batch
batch_megabytes: 200      # and its largest size
