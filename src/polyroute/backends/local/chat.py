"""A model's chat format: from messages to a prompt's tokens, and from a reply's tokens to its text."""

import logging
import re
from typing import Any

from polyroute.base.errors import UserError
from polyroute.chat.messages import Message, message_text
from polyroute.chat.thinking import split_thinking

log = logging.getLogger(__name__)
# Messages by which to find out what a template does.
_SYSTEM, _USER, _ASSISTANT = (
    {"role": role, "content": f"{role}probe"} for role in ("system", "user", "assistant")
)
# The special tokens that set thinking apart. They stay in a reply's text, for its reader.
_THINKING_MARK = re.compile(
    "think|thought|reasoning|scratchpad|analysis|channel|message|im_start", re.IGNORECASE
)
_TAG = re.compile(r"<.+>|\[.+\]")


def _as_text(message: Message) -> Message:
    """A logged message as every template takes it: without parts, and with no `developer` role."""
    role = "system" if message["role"] == "developer" else message["role"]
    return {**message, "role": role, "content": message_text(message, separator="")}


class ChatFormat:
    """`thinking` sets the template's switch. Without a template, the messages are joined as one text."""

    def __init__(self, tokenizer: Any, thinking: bool | None = None) -> None:
        self.tokenizer, self._thinking = tokenizer, thinking
        self._hidden = {
            token
            for token, added in tokenizer.added_tokens_decoder.items()
            if added.special and not _THINKING_MARK.search(added.content)
        }
        self._takes_system = _SYSTEM["content"] in self._probe(_SYSTEM, _USER)
        opening = self._probe(_USER).rpartition(_USER["content"])[2]
        # Whether the prompt ends inside thinking, so that a reply only has to close it.
        self.opens_thinking = split_thinking(f"{opening}reply")[0].endswith("reply")
        if thinking is not None and self._probe(_USER) == self._probe(_USER, thinking=not thinking):
            log.warning("model.thinking changes nothing: this model's chat template has no switch for it.")

    def _render(self, messages: list[Message], thinking: bool | None = None, is_prompt: bool = True) -> str:
        if not self.tokenizer.chat_template:
            return "\n\n".join(message["content"] for message in messages)
        thinking = self._thinking if thinking is None else thinking
        switch = {} if thinking is None else {"enable_thinking": thinking, "thinking": thinking}
        return self.tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=is_prompt, **switch
        )

    def _probe(self, *messages: Message, **options: bool) -> str:
        """The template's text for these messages; empty if it refuses them."""
        from jinja2 import TemplateError

        try:
            return self._render(list(messages), **options)
        except TemplateError:
            return ""

    def encode(self, messages: list[Message]) -> list[int]:
        """A prompt's tokens. Where the template has no system role, that text opens the next message."""
        from jinja2 import TemplateError

        messages = list(map(_as_text, messages))
        if len(messages) > 1 and messages[0]["role"] == "system" and not self._takes_system:
            system, first, *others = messages
            messages = [{**first, "content": f"{system['content']}\n\n{first['content']}"}, *others]
        try:
            text = self._render(messages)
        except TemplateError as error:
            raise UserError(f"The model's chat template refuses these messages: {error}") from None
        return self.tokenizer(
            text, add_special_tokens=not self.tokenizer.chat_template, verbose=False
        ).input_ids

    def end_tokens(self) -> set[int]:
        """The tokenizer's end token, and the one that the template puts after a reply."""
        ends = {self.tokenizer.eos_token_id} - {None}
        # Some templates end a reply only by opening the next turn.
        for following in ((), (_USER,)):
            text = self._probe(_USER, _ASSISTANT, *following, is_prompt=False)
            after = text.partition(_ASSISTANT["content"])[2].strip()
            if tokens := self.tokenizer(after, add_special_tokens=False).input_ids:
                is_tag = _TAG.fullmatch(self.text_of(tokens[:1]).strip())
                return ends | {tokens[0]} if is_tag and tokens[0] != self.tokenizer.unk_token_id else ends
        return ends

    def text_of(self, tokens: list[int]) -> str:
        return self.tokenizer.decode(tokens, clean_up_tokenization_spaces=False)

    def reply(self, tokens: list[int], is_cut_off: bool) -> str:
        """A reply's text, without its end token and the special tokens that say nothing."""
        written = tokens if is_cut_off else tokens[:-1]
        text = self.text_of([token for token in written if token not in self._hidden])
        return f"<think>{text}" if is_cut_off and self.opens_thinking else text
