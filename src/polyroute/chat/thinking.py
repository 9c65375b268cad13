"""The thinking and the special tokens that some models write into the text of a reply."""

import json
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
_JSON_OPENS = re.compile(r'[{\[]\s*"')
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')
_MOST_BROKEN_OBJECTS = 20
# Noncharacters, which no text holds, stand in for what opens a marker while it is inside a JSON string.
_STAND_INS = {"<": "\ufdd0", "[": "\ufdd1", "◁": "\ufdd2", _BARE_FINAL: "\ufdd3"}


def _hidden(string: re.Match[str]) -> str:
    text = string[0]
    for marker, stand_in in _STAND_INS.items():
        text = text.replace(marker, stand_in)
    return text


def _shown(text: str) -> str:
    for marker, stand_in in _STAND_INS.items():
        text = text.replace(stand_in, marker)
    return text


def _hiding_json_strings(text: str) -> str:
    """The text with stand-ins for the markers inside the strings of any valid JSON."""
    pieces, done, position, broken = [], 0, 0, 0
    while broken < _MOST_BROKEN_OBJECTS and (opening := _JSON_OPENS.search(text, position)):
        try:
            _, position = json.JSONDecoder(strict=False).raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            position, broken = opening.end(), broken + 1
            continue
        pieces += [text[done : opening.start()], _JSON_STRING.sub(_hidden, text[opening.start() : position])]
        done = position
    return "".join([*pieces, text[done:]])


def split_thinking(text: str) -> tuple[str, str]:
    """A reply's thinking and its visible part, both without special tokens.

    Handles paired markers, a lone closing one, and thinking that never ends. A marker inside a string of
    valid JSON is part of that string.
    """
    if '"' not in text or not any(marker in text for marker in _STAND_INS):
        return _split(text)
    thinking, visible = _split(_hiding_json_strings(text))
    return _shown(thinking), _shown(visible)


def _split(text: str) -> tuple[str, str]:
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
