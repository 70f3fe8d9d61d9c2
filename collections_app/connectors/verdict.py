"""Decides what an answer means: a throttle, a passing fault, a refusal or a page."""

import html
import json
import math
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

from collections_app.connectors.answer import ERROR_KEYS, FAILURES, Answer
from collections_app.connectors.errors import Failed, Throttled, Transient
from collections_app.connectors.values import ThrottleRule, When

DEFAULT_WAIT = 2.0
SHORTEST_WAIT = 0.05
LONGEST_WAIT = 86_400.0

_STANDARD = (ThrottleRule(status=(429,)), ThrottleRule(status=(403, 503), header="Retry-After"))


def quote(answer: Answer, remark: str = "") -> str:
    """The provider's own words. `Provider` shortens them, once secrets are out."""
    words = answer.text
    if answer.is_html:
        words = re.sub(r"(?is)<(script|style)\b.*?(</\1>|$)|<[^<>]*>", " ", words)
        words = "an HTML page: " + html.unescape(words)
    else:
        with suppress(ValueError, RecursionError):
            words = json.dumps(json.loads(words), ensure_ascii=False)
    remark = f", but the answer {remark}" if remark else ""
    return f"HTTP {answer.status}{remark}: {words.strip() or '(an empty body)'}"


def raise_if_throttled(answer: Answer, rules: Iterable[ThrottleRule]) -> None:
    for rule in (*rules, *_STANDARD):
        # A rule on words alone must not take a page of records that mentions them for a throttle.
        if (not answer.ok or rule.status or rule.at is not None) and answer.holds(rule):
            wait = min(max(_wait(answer, rule), SHORTEST_WAIT), LONGEST_WAIT)
            raise Throttled(wait, quote(answer))


def raise_if_passing(
    answer: Answer, rules: Iterable[ThrottleRule], retry_when: Iterable[When] = ()
) -> None:
    raise_if_throttled(answer, rules)
    if answer.status >= 500 or answer.status == 408 or answer.meets(retry_when):
        raise Transient(quote(answer))


def is_refusal(answer: Answer, failure_when: Iterable[When], records: str | None = None) -> bool:
    if not answer.ok or answer.meets((*failure_when, *FAILURES)):
        return True
    return any(answer.at(key) for key in ERROR_KEYS if not f"{records}/".startswith(f"{key}/"))


def raise_if_flawed(answer: Answer) -> None:
    if answer.flaw:
        raise (Transient if answer.cut_short else Failed)(quote(answer, answer.flaw))


def _wait(answer: Answer, rule: ThrottleRule) -> float:
    told = answer.headers.get("Retry-After", "")
    if (seconds := _number(told)) is not None:
        return seconds
    end = _date(told) or _number(answer.headers.get(rule.reset_header or "", ""))
    if end is not None:
        # By the provider's clock, which ours may not agree with.
        return max(end - (_date(answer.headers.get("Date", "")) or time.time()), 1)
    return rule.wait.total_seconds() if rule.wait else DEFAULT_WAIT


def _number(text: str) -> float | None:
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    return None


def _date(text: str) -> float | None:
    with suppress(ValueError, OverflowError):
        if parts := parsedate_tz(text):
            return mktime_tz(parts)
    return None
