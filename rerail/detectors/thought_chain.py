"""Thinking on and on without acting, announcing the same action, or chanting one phrase."""

from __future__ import annotations

from collections import Counter

from rerail.detectors.base import Detector, Finding, View
from rerail.detectors.signals import words
from rerail.models.state import Remark

PHRASE_WORDS = 5
SAME_WORDS = 0.5  # word cosine
SAME_MEANING = 0.6  # embedding cosine
BRIEF_WORDS = 16


class ThoughtChain(Detector):
    name = "thought_chain"
    types = frozenset({"thought", "message", "report", "tool_call"})
    climbs = True

    def check(self, view: View) -> Finding | None:
        state, step, options = view.state, view.step, view.settings.thought_chain
        if step.role == "user":
            return None
        if step.content and len(step.content) > 150 and (repeats := _chant(step.content)) >= options.chant_repeats:
            message = f"You repeated one phrase {repeats} times. Stop, and take your next action or give your answer."
            return Finding(message, [state.step], {"kind": "chant", "repeats": repeats})
        if state.thoughts < min(options.run_length, options.max_thoughts):
            return None
        chain = state.remarks[-state.thoughts :]
        steps = sorted({state.thoughts_from, *(remark.step for remark in chain)})
        if state.thoughts >= options.run_length and _goes_round(view, chain, options.run_length):
            message = "You keep saying the same thing without doing it. Make the call now, or give your answer."
            return Finding(message, steps, {"kind": "announcing", "thoughts": state.thoughts})
        if state.thoughts >= options.max_thoughts and not any(remark.aloud for remark in chain):
            message = f"You have thought for {state.thoughts} steps without acting. Make a call, or give your answer."
            return Finding(message, steps, {"kind": "thinking", "thoughts": state.thoughts})
        return None


def _goes_round(view: View, chain: list[Remark], run_length: int) -> bool:
    """The latest remarks say one thing; or, over one more, two of them were made before almost word for word."""
    masks = [words.unpack(remark.words) for remark in chain]
    if len(chain) > run_length:
        again = [any(words.cosine(mask, before) >= 0.95 for before in masks[:at]) for at, mask in enumerate(masks)]
        if sum(again[-3:]) >= 2:
            return True
    return _says_the_same(view, chain[-run_length:], masks[-run_length:])


def _says_the_same(view: View, chain: list[Remark], masks: list[int]) -> bool:
    """Each remark after the first is like one before it: by its words or, if it is brief, by its meaning."""
    open_questions = []
    for at in range(1, len(chain)):
        closest = max(words.cosine(masks[at], before) for before in masks[:at])
        if closest < 0.9:
            if not closest or words.count(masks[at]) > BRIEF_WORDS or any(map(str.isdigit, chain[at].shown)):
                return False
            if closest < SAME_WORDS:
                open_questions.append(at)
    return all(
        any(view.embedder.cosine(chain[at].shown, before.shown) >= SAME_MEANING for before in chain[:at])
        for at in open_questions
    )


def _chant(text: str) -> int:
    """How often the text's commonest phrase occurs, if it ends in little else. Tables, JSON and code never count."""
    tail = text[-3000:]
    probe = tail[-60:-30]
    if tail.count(probe) < 3 or "|" in probe or "```" in tail or tail.count("|") + tail.count('":') > 10:
        return 0
    said = words.split(text[-20_000:])
    phrases = Counter(zip(*(said[offset:] for offset in range(PHRASE_WORDS)), strict=False))
    repeated = [(times, phrase) for phrase, times in phrases.items() if times >= 3]
    if sum(times for times, _ in repeated) < 0.7 * phrases.total() or not repeated:
        return 0
    times, phrase = max(repeated)
    return times if sum(not word.isdigit() and len(word) > 1 for word in phrase) >= 3 else 0
