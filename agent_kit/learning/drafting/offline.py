"""The drafter that needs no model. It copies the user's explicit standing instructions, outside pasted text."""

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile

from agent_kit.hosts.turns import Turn
from agent_kit.learning.drafting.response_schema import Draft, DraftingResponse

_MAX_MESSAGE_LENGTH = 1_000  # a longer message is usually pasted, so only its first and last lines are read
_MAX_SENTENCE_LENGTH = 300
_MIN_INSTRUCTION_BYTES = 6  # besides the cue
_MAX_NAME_WORDS = 4

_FENCED_BLOCK = re.compile(r'(?ms)^[ \t]*(```|~~~|""").*?(?:\1|\Z)')
_QUOTED_TEXT = re.compile(r'"[^"]{0,1000}"|“[^”]{0,1000}”|「[^」]{0,1000}」|『[^』]{0,1000}』|`[^`\n]{0,300}`')
_NON_PROSE_LINE = re.compile(r"\s*(?:[>＞|#$\[]|//|\d{4}-\d\d|(?i:error|warn(?:ing)?|fatal|hint)\b)| {4}|\t")
_PASTE_INTRODUCTION = re.compile(
    r"(?i)\b(?:says?|said|wrote|comments?|reviews?|feedback|findings|errors?|logs?|output|e-?mail|message|translate"
    r"|summari[sz]e|proofread|this|these|from \w+)\b[^.:]{0,40}:(?:\s|$)|^(?:from|subject): |^-{3,}$"
    r"|(?:以下|下記|次)の(?:メール|文|ログ|コメント|エラー)|(?:訳|要約|添削|校正)して"
)
_LIST_MARKER = re.compile(r"\s*(?:[-*•] |・|\d{1,2}[.)] |\d{1,2}[．）])")
_SENTENCE = re.compile(r"\S.*?(?:(?<!e\.g)(?<!i\.e)[.!?](?=\s)|[。！？]|$)")
_STANDING_CUE = re.compile(
    r"(?i)\b(?:from (?:now|here|this point) on|going forward|henceforth|(?:in|for) the future[,:]|^in future"
    r"|for future reference[,:]|as a (?:general )?rule|(?:new|house|general|standing) rule|no exceptions|don['’]?t ever"
    r"|(?:whenever|(?:every|each|next|any) ?time) (?:you|u|i ask|i say)|^whenever|^(?:every|each) time|^in general,"
    r"|^in this (?:repo|project|codebase)|our (?:convention|policy|house style|rule) is|how many times do i"
    r"|i(?:['’]?ve)? (?:already )?told you|here['’]?s how we|our process (?:for|is))(?!\w)|(?<=, )ever\W*$"
    r"|(?:^|[,:;] (?=always)|\b(?:please|pls|so|and|but|must|you should|(?:remember|sure|you) to) )"
    r"(?:always|never)(?= (?!mind|been|seen|saw|had|got|the\b|a\b|\w+(?:[^e]ed|[^su]s|[^r]ing)\b))"
    r"|これから(?:は|も|先)|(?:以後|以降)[は、]|次回?からは?|今後(?!の)|今回に限らず|前にも言った|何度も言|のが決まり"
    r"|(?:毎回|常に|いつも|必ず|絶対|原則|基本的に|二度と|うちでは|この(?:プロジェクト|リポジトリ)では)"
    r"(?=.*(?:こと|ください|禁止|ないで|ルール|統一|[てでね]。?$))|毎[回日週月](?=.*(?:手順|まず))"
)
_NON_INSTRUCTION = re.compile(
    r"(?i)[?？]$|\b(?:maybe|might|wonder|kidding|until|for now|today|this (?:time|once|session|pr|task)"
    r"|(?:i|it|they|he|she)(?:['’]ll| will| would)|said|says|wrote|going to)\b"
    r"|今回(?!に限らず)|今日|になる|でしょうか|気をつけます|かも|かな|らしい|だろう|予定|と言|って言|[たる]。?$"
)
_POLITE_REQUEST = re.compile(r"(?i)\b(?:can|could|would|will) you\b")
_RESTATEMENT = re.compile(r"(?i)\bi meant\b|だけでいい")  # narrows the instruction of the previous message
_WITHDRAWAL = re.compile(
    r"(?i)\b(?:(?:scrap|scratch|forget|ignore|drop) (?:that|the \w+ rule|what i said)|i meant|take that back"
    r"|too (?:much|strict)|just kidding)\b|やっぱ|だけでいい|撤回|取り消|今のなし|冗談"
)


def draft_offline(turns: Iterable[Turn]) -> DraftingResponse:
    """Return a draft for each standing instruction in the user's `turns` that the next message does not withdraw."""
    drafts: list[Draft] = []
    latest_drafts: list[Draft] = []
    for turn in turns:
        if turn.speaker != "human":
            continue
        if not _WITHDRAWAL.search(turn.text):
            drafts += latest_drafts
            latest_drafts = []
        cue_pattern = _RESTATEMENT if latest_drafts and _RESTATEMENT.search(turn.text) else _STANDING_CUE
        latest_drafts = list(extract_drafts(turn.text, cue_pattern))
    return DraftingResponse(candidates=drafts + latest_drafts)


def extract_drafts(message: str, cue_pattern: re.Pattern[str] = _STANDING_CUE) -> Iterator[Draft]:
    """Yield a draft for each of the user's own instructions in `message` that matches `cue_pattern`."""
    # Masking keeps every offset, so that a match in the masked text locates the user's exact words.
    masked_message = _FENCED_BLOCK.sub(_mask_match, message)
    masked_lines = _QUOTED_TEXT.sub(_mask_match, masked_message).strip("\n").split("\n")
    lines = message.strip("\n").split("\n")
    for index, masked_line in enumerate(masked_lines):
        is_inner_line = 0 < index < len(lines) - 1
        if _NON_PROSE_LINE.match(masked_line) or (is_inner_line and len(message) > _MAX_MESSAGE_LENGTH):
            continue
        marker = _LIST_MARKER.match(masked_line)
        for sentence in _SENTENCE.finditer(masked_line[:_MAX_MESSAGE_LENGTH], marker.end() if marker else 0):
            cue = cue_pattern.search(sentence[0])
            if _PASTE_INTRODUCTION.search(sentence[0][: cue.start()] if cue else sentence[0]):
                return
            if cue and _is_instruction(sentence[0]) and not _WITHDRAWAL.search(masked_line, sentence.end()):
                text = lines[index][sentence.start() : sentence.end()].strip()
                yield from _build_drafts(text, lines[index + 1 :])


def _mask_match(match: re.Match[str]) -> str:
    return re.sub(r"[^\n]", "_", match[0])


def _is_instruction(sentence: str) -> bool:
    if _POLITE_REQUEST.search(sentence):
        sentence = sentence.rstrip("?")
    return len(sentence) <= _MAX_SENTENCE_LENGTH and not _NON_INSTRUCTION.search(sentence.strip())


def _build_drafts(sentence: str, following_lines: list[str]) -> Iterator[Draft]:
    """Yield `sentence` as a rule, with the list that it introduces, or as a skill if that list is numbered."""
    list_lines = []
    if sentence.endswith((":", "：")) or "手順" in sentence:
        list_lines = [line.strip() for line in takewhile(_LIST_MARKER.match, following_lines)]
    text = "\n".join([sentence, *list_lines])
    instruction = _STANDING_CUE.sub("", text).strip(" ,.:：、。")
    if len(instruction.encode()) < _MIN_INSTRUCTION_BYTES:
        return
    name = "-".join(re.findall("[a-z]{3,}", instruction.lower())[:_MAX_NAME_WORDS])
    if list_lines and list_lines[0][0].isdigit():
        condition = re.split("[,、:：]", sentence)[0]
        yield Draft(kind="skill", name=name, text=text, applies_when=condition, quotes=[text], lasting=True)
    else:
        yield Draft(kind="rule", name=name, text=text, quotes=[text], lasting=True)
