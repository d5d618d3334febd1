"""Whether a script's message is worded as a failure. Where that is unclear, it is not."""

import html
import re
import unicodedata
from typing import Literal

from cronward.core.php import vocabulary as words

Tone = Literal["failure", "fine", "neutral"]

_LONGEST = 1000  # More than this is judged by its start.


def _any_of(*choices: str) -> str:
    return "(?x)" + "|".join(f"(?:{choice})" for choice in choices)


# These are slow to compile, so that is left until they are used.
_TROUBLE = _any_of(words.FAILURE, words.INABILITY, words.REFUSAL, words.FAULT)
_STANDING_BACK = _any_of(words.STANDING_BACK)
_NO_WORK = _any_of(words.NO_WORK)
_SUCCESS = _any_of(words.SUCCESS)

_TAG = re.compile(r"</?(?:[a-z][a-z0-9]{0,9})(?:\s[^<>]{0,200})?/?>", re.IGNORECASE)
_TIME = re.compile(r"\d{2,4}[-/.]\w{2,3}[-/.]\d{2,4}t?|\d\d?:\d\d(?::\d\d)?(?:[.,]\d+)?(?:z|[+-]\d\d:?\d\d)?")
_LEVEL = re.compile(r"(?:\ ?\[[^\]]*+\]){0,4}\W*+(?:\w++\.)?(?:info|debug|notice|note|warning|warn|ok|success)\ ?[\]:]")
# Paths, addresses, identifiers and quoted values, such as queue:prune-failed or "Error report".
_NAME = re.compile(
    r"""(?<!\w)(["'`“]).{0,200}?["'`”](?!\w)|(?<![\w./\\@:-])[\w./\\@:-]*[a-z][_/\\@-][a-z][\w./\\@-]*"""
)
_KEPT_NAME = re.compile(r"command-line|up-to-date|time-out")
_ERROR_CODE = re.compile(r"\b(?:[A-Z]+_)+(?:ERROR|FAILED|FAILURE)\b|\bERR(?:OR)?_[A-Z_]+\b")
_ROW = re.compile(r"\t.*\t|[,;|]\S[^,;|]*[,;|]\S|^\s*\|.*\|\s*$|^(?:insert\ into|--\ |/\*)")
_WORKED_ON = re.compile(
    r"\b(?:failed|errors?|failure|exception|invalid) "
    r"(?:logs?|jobs|reports?|rates?|count|pages|emails|messages|logins?|attempts|payments|orders|queue)\b"
    r"|^(?:failed|invalid|missing|broken|bad) (?:\w+ ){1,2}(?:updated|added|removed|deleted|purged|cleared|fixed)\W*$"
)
# In the next patterns, ¤ stands for a word of trouble and ✓ for one of success. Trouble may be denied, or counted.
_MENTION = re.compile(
    r"""
      \b(?:no|not|without|zero|none|nothing|sin|sem|sans|aucune?|pas\ d|ohne|keine?|geen|senza|nessun|nenhum
          |ningún|без|bez)[\ '](?:\w+\ )?¤
    | (?:没有|无)¤ | ¤\ ?(?:нет|yok|なし)
    | ¤(?:\(s\))?(?:\ [^\W\d]+)?\ ?[:=]?\ ?\(?(?:0|none|false|null|\[\])(?![\w.]\w)
    """,
    re.VERBOSE,
)
_COUNTED = re.compile(
    r"""
      (?:^|(?<=[,;:(|/✓-])|\b(?:and|with|con|com|avec|mit|und|et))
        \ ?\d+\ ?(?:\w+\ )?¤(?=\W|$)(?!\ (?!in\ |and\ )\w+\ \w)
    | ¤(?:\(s\))?(?:\ \w+)?\ ?[:=]?\ ?\d+\ ?(?=$|[,;.|/)条个件]|\w+[:=]|in\ \d)
    """,
    re.VERBOSE,
)
_NONE = re.compile(r"(?<![\w.#-])0\ (?:\w+\ )?¤")
_LABEL = re.compile(r"[\W\d]*error\b")
_NUMBER = re.compile(r"(?<![\w.])\d+")
_WORK_DONE = re.compile(
    r"\W*(?:\w+ly\ )?(?:[a-z]{2,}ed|sent|found|wrote|ran|got|read)(?:\ up)?:?\ (?:\d+|all|old|the)\b"
)
_DENIED_SUCCESS = re.compile(r"\b(?:not|n't|never|nicht|no|n[ãa]o|non|pas|niet|не|không)\ (?:\w+\ )?✓|[未不]✓")
_JSON_FAILURE = re.compile(
    r"""
      "(?:success|ok|status|result)":\ ?(?:false|"(?:error|fail\w*|ko)")
    | "errors?":\ ?(?:true|"[^"]|\{"|\[["{])
    """,
    re.VERBOSE,
)


def plain(line: str) -> str:
    """Without the HTML that scripts print for a browser."""
    return " ".join(html.unescape(_TAG.sub(" ", line)).split())


def tone(message: str) -> Tone:
    if _ROW.search(message[:_LONGEST].lower()) and not message.lstrip().startswith("{"):
        return "neutral"
    text = unicodedata.normalize("NFKC", plain(message[:_LONGEST]))  # Full-width punctuation becomes the usual.
    text = _TIME.sub("", _ERROR_CODE.sub("error", text).lower().replace("\u2019", "'"))
    text = re.sub(r"(?<=\d)(?=[a-z]{4})", " ", text)  # A time or a count that was printed without a space after it.
    if re.search(_STANDING_BACK, text):
        return "fine"
    if text.startswith(("{", '["', "[{")):
        is_record = '"id":' in text or not text.startswith("{")
        return "failure" if _JSON_FAILURE.search(text) and not is_record else "neutral"
    if _LEVEL.match(text):
        return "neutral"
    text = re.sub(r"^[\s\[\]]*[❌⛔✗✖](?=\D*$)", "error ", text)  # Beside a number, the cross labels a count.
    return _tone_of_prose(_NAME.sub(lambda name: name[0] if _KEPT_NAME.search(name[0]) else "x", text))


def _tone_of_prose(text: str) -> Tone:
    if re.search(_NO_WORK, text):
        return "fine"
    marked = _MENTION.sub("x", re.sub(_SUCCESS, "✓", re.sub(_TROUBLE, "¤", _WORKED_ON.sub("x", text))))
    if _DENIED_SUCCESS.search(marked) and not _NUMBER.search(marked):
        return "failure"
    is_summary = bool(_WORK_DONE.match(text)) and not re.match(r"\W*¤", marked)
    marked = _NONE.sub("x", marked)
    # "Failed: 2" is a count only among other counts. "Order 55 failed: 500" is none.
    has_counts = len(_NUMBER.findall(re.sub(r"^\D*\w \d+ ¤:", "", marked))) > 1 and not _LABEL.match(text)
    if is_summary or has_counts or "✓" in marked:
        marked = _COUNTED.sub("x", marked)
    if "¤" not in marked:
        return "fine" if is_summary or "✓" in marked else "neutral"
    if is_summary and not re.search(r"(?:\.\ |\.\.|\bbut\b).*¤", marked):
        return "fine"
    return "failure"
