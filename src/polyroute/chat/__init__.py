"""The wire format of a chat model: messages, calls, replies, usage and streams."""
