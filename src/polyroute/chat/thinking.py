"""The thinking and the special tokens that some models write into the text of a reply."""

import re

_THINKING_TAG = r"(?:\w{1,10}:)?(?:think|thinking|thought|reasoning|scratchpad|analysis)"
_THINKING_OPENS = re.compile(
    rf"<{_THINKING_TAG}>|\[think\]|◁think▷|<\|(?:begin_of_thought|start_thinking)\|>|<\|im_start\|>think"
    r"|<\|channel\|>(?:analysis|commentary)|<\|channel>thought",
    re.IGNORECASE,
)
_THINKING_CLOSES = re.compile(
    rf"</{_THINKING_TAG}>|\[/think\]|◁/think▷|<\|(?:end_of_thought|end_thinking)\|>|<\|im_start\|>answer"
    r"|<\|channel\|>final[^\n]{0,30}?<\|message\|>|<channel\|>",
    re.IGNORECASE,
)
# A server that drops special tokens leaves harmony's channel names glued to the text.
_BARE_ANALYSIS = re.compile(r"\A\s{0,5}analysis(?=[^\s:,.;])")
_BARE_FINAL = "assistantfinal"
_TURN_ENDS = re.compile(
    r"<\|(?:im_end|eot_id|eot|end|return|endoftext|end_of_text|end_of_turn_token)\|>"
    r"|<｜end▁of▁sentence｜>|<end_of_turn>|<eos>|\[/?INST\]",
    re.IGNORECASE,
)
_SPECIAL_TOKEN = re.compile(r"<[|｜][\w▁]{1,40}[|｜]>|<pad>|<bos>|\A<s>")
_BOX_TOKENS = {"<|begin_of_box|>": "<answer>", "<|end_of_box|>": "</answer>"}


def split_thinking(text: str) -> tuple[str, str]:
    """A reply's thinking and its visible part, both without special tokens.

    Handles paired markers, a lone closing one, and thinking that never ends.
    """
    text = _BARE_ANALYSIS.sub("<think>", text).replace(_BARE_FINAL, "</think>")
    if not any(char in text for char in "<[◁"):
        return "", text.strip()
    start = max((match.end() for match in _THINKING_CLOSES.finditer(text)), default=0)
    unclosed = _THINKING_OPENS.search(text, start)
    end = unclosed.start() if unclosed else len(text)
    thinking = _THINKING_CLOSES.sub("", _THINKING_OPENS.sub("", text[:start] + text[end:]))
    return _SPECIAL_TOKEN.sub("", thinking).strip(), _first_turn(text[start:end])


def _first_turn(text: str) -> str:
    """The text up to the token that ends a turn, past which a model talks to itself."""
    for token, tag in _BOX_TOKENS.items():
        text = text.replace(token, tag)
    turns = (_SPECIAL_TOKEN.sub("", turn).strip() for turn in _TURN_ENDS.split(text))
    turn = next(filter(None, turns), "")
    is_html = "<s>" in turn
    return turn if is_html else turn.partition("</s>")[0].rstrip()
