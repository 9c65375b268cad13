defaults: [base, _self_]
name: gemini
base_url: https://generativelanguage.googleapis.com/v1beta/openai
responses_api: null
api_key_env: GEMINI_API_KEY
needs_key: true
# Gemini ignores sampling settings from 3.6.
no_temperature: 'gemini-(3\.([6-9]|\d\d)|[4-9])'
hides_reasoning: true
thinking_on: {reasoning_effort: medium}
thinking_off: {reasoning_effort: none}
