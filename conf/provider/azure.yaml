# base_url is https://RESOURCE.openai.azure.com/openai/v1, and model.id the name of the deployment.
# A URL that ends in /openai/deployments/NAME also needs api_version.
defaults: [base, _self_]
name: azure
api_key_env: AZURE_OPENAI_API_KEY
needs_key: true
key_header: api-key
token_limit_field: max_completion_tokens
no_temperature: '(^|[-_])(o\d|gpt-?[5-9])'
hides_reasoning: true
thinking_on: {reasoning_effort: medium}
thinking_off: {reasoning_effort: none}
batch_api: openai
