"""The docs' snippets, run with the real frameworks through every intervention, in process and over Apache Kafka."""

import functools
import importlib
import threading
from pathlib import Path

import pytest

import rerail
from tests.client import models

ROOT = Path(__file__).parents[2]
QUESTION = "What does Norvik's enterprise plan cost?"
LOOP = [("search", {"query": "Norvik enterprise pricing"})]
FRAMEWORKS = ["hand_written", "langchain", "pydantic_ai", "openai_agents"]


def example(framework, mind):
    model = getattr(models, framework)(mind)
    if framework == "hand_written":
        answer = importlib.import_module("examples.hand_written_loop").answer
        return functools.partial(answer, model, {"search": lambda query: "No results."})
    return functools.partial(importlib.import_module(f"examples.{framework}_agent").answer, model)


class Operator:
    """Resumes the first pause with a note, and aborts the second."""

    def __init__(self):
        self.client = None
        self.actions = []
        self.holding = False

    def __call__(self, decision):
        self.actions.append(decision.action)
        if decision.action == "pause":
            self.holding = True
            threading.Timer(0.2, self.answer, [decision.run_id]).start()

    def answer(self, run_id):
        self.holding = False
        self.client.control(run_id, "abort" if "resume" in self.actions else "resume", "Ask the sales team.", by="test")


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("transport", ["local", "kafka"])
def test_a_stubborn_agent_is_hinted_blocked_paused_resumed_and_aborted(framework, transport, request, monkeypatch):
    operator, requests = Operator(), []
    if transport == "kafka":
        request.getfixturevalue("worker")
        operator.client = rerail.Client(request.getfixturevalue("connection"), wait_s=60, on_decision=operator)
    else:
        operator.client = rerail.LocalClient({"ladder": {"pause_ttl_s": 120}}, on_decision=operator)
    monkeypatch.setattr("rerail.client.client._default", operator.client)

    def mind(seen):
        assert not operator.holding, "the model was called during a pause"
        requests.append(seen)
        return LOOP

    with operator.client, pytest.raises(rerail.RunAborted, match="Ask the sales team"):
        example(framework, mind)(QUESTION)

    assert list(dict.fromkeys(operator.actions)) == ["hint", "block", "pause", "alert", "resume", "abort"]
    last = requests[-1]
    told = [at for at, (role, text) in enumerate(last) if role == "user" and text.startswith("[rerail]")]
    assert len(told) == 2, "the hint and the note are each shown once, and stay where they were"
    assert "Norvik enterprise pricing" in last[told[0]][1]
    assert "Ask the sales team." in last[told[1]][1]
    assert all(last[at - 1][0] == "tool" for at in told)
    results = [text for role, text in last if role == "tool"]
    assert len(results) == len(requests) - 1, "each call has one result"
    ran = results.count("No results.")
    assert 3 <= ran <= 6
    assert all(text.startswith("[rerail]") and "blocked" in text for text in results[ran:])


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_an_agent_that_heeds_the_hint_finishes(framework, local, decisions, sent):
    def mind(seen):
        return "The price is not public." if seen[-1][1].startswith("[rerail]") else LOOP

    assert example(framework, mind)(QUESTION) == "The price is not public."
    assert [decision.action for decision in decisions] == ["hint"]
    assert (sent[0].type, sent[0].goal, sent[0].agent) == ("run_start", QUESTION, "researcher")
    assert (sent[-1].type, sent[-1].status) == ("run_end", "completed")
    assert [event.decision_id for event in sent if event.type == "ack"] == [decisions[0].id]


@pytest.mark.parametrize(
    ("page", "name"),
    [
        ("client", "hand_written_loop"),
        *(("frameworks", f"{framework}_agent") for framework in FRAMEWORKS[1:]),
    ],
)
def test_the_docs_show_the_examples(page, name):
    code = (ROOT / f"examples/{name}.py").read_text().split('"""\n\n', 1)[1]
    assert f"```python\n{code}```" in (ROOT / f"docs/{page}.md").read_text()
