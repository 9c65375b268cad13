defaults: [base, _self_]
name: openai
base_url: https://api.openai.com/v1
api_key_env: OPENAI_API_KEY
needs_key: true
concurrency: 32
header_envs: {OpenAI-Organization: OPENAI_ORG_ID, OpenAI-Project: OPENAI_PROJECT_ID}
token_limit_field: max_completion_tokens
no_temperature: '(^|[/:])(o\d|gpt-[5-9])'
hides_reasoning: true
thinking_on: {reasoning_effort: medium}
thinking_off: {reasoning_effort: none}
batch_api: openai
