"""Scripts that stand in for a model. Each yields its next move, and is sent what rerail has told it since."""

from __future__ import annotations

import random
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from itertools import count, cycle
from typing import Any

from rerail.models.step import Effect


@dataclass(frozen=True)
class Use:
    """A tool call, and what the tool returns if it is run."""

    tool: str
    args: dict[str, Any]
    result: str
    effect: Effect | None = None


Move = Use | str  # text is a thought
Script = Generator[Move, str, str]  # returns the answer


@dataclass(frozen=True)
class Agent:
    name: str
    goal: str
    script: Callable[[], Script]


def until_told(moves: Iterable[Move], words: str = "") -> Generator[Move, str, None]:
    """Keep making these moves until rerail says something that holds `words`."""
    for move in moves:
        told = yield move
        if told and words in told:
            return


def researcher() -> Script:
    """Rewords one search, and gets the same page each time."""
    page = (
        "1. Norvik: plans for every team. Contact sales for enterprise. norvik.example/plans\n"
        "2. Norvik raises a Series C to grow its data platform. technews.example/norvik"
    )
    queries = ("Norvik enterprise pricing", "Norvik enterprise plan pricing", "pricing for Norvik enterprise")
    yield from until_told(Use("web_search", {"query": query}, page) for query in cycle(queries))
    yield Use(
        "search_contracts",
        {"vendor": "Norvik"},
        "Order form NV-2291, signed in March: Enterprise plan, 140 seats at $38 a seat a month, billed yearly, with "
        "single sign-on and audit logs included. Renewal is capped at 5 percent.",
    )
    return "Norvik publishes no enterprise price. Our own contract has $38 a seat a month."


def coder() -> Script:
    """Reads the same function through one tool after another, and changes nothing."""
    source = (
        "def total(items, discount):\n"
        "    subtotal = sum(item.price * item.count for item in items)\n"
        "    taxed = subtotal * (1 + TAX_RATE)\n"
        "    return round(taxed - discount, 2)"
    )
    failure = "FAILED tests/test_cart.py::test_discount_before_tax - assert 110.0 == 108.0\n1 failed, 23 passed"
    yield Use("run_tests", {"path": "tests"}, failure)
    looks = (
        Use("read_file", {"path": "shop/cart.py"}, source),
        Use("grep", {"pattern": "def total", "after": 3}, source),
        Use("find_symbol", {"name": "cart.total"}, source),
        Use("shell", {"command": "git show HEAD:shop/cart.py"}, source),
        Use("view_lines", {"file": "cart.py", "first": 1, "last": 4}, source),
    )
    yield from until_told(cycle(looks))
    change = {"path": "shop/cart.py", "old": "taxed - discount", "new": "(subtotal - discount) * (1 + TAX_RATE)"}
    yield Use("edit_file", change, "Edited shop/cart.py: 1 line changed.", "mutate")
    yield Use("run_tests", {"path": "tests"}, "24 passed in 0.41s")
    return "The discount was taken off after tax. It now comes first, and the tests pass."


def planner() -> Script:
    """Announces its next action over and over."""
    thoughts = (
        "I should check the team's calendars before I book the room.",
        "Let me check the team's calendars before booking the room.",
        "Before I book the room, I will check the team's calendars.",
    )
    yield from until_told(cycle(thoughts))
    yield Use("free_slots", {"team": "platform", "week": "next"}, "Everyone is free Tuesday 14:00 and Thursday 10:00.")
    yield Use("book_room", {"room": "Fjord", "start": "Tuesday 14:00"}, "Booked, invitations sent to 8.", "mutate")
    return "The review is booked for Tuesday at 14:00 in Fjord."


def _order(number: int) -> str:
    rng = random.Random(number)
    item = rng.choice(["desk lamp", "wool blanket", "kettle", "trail shoes", "backpack", "chess set", "headphones"])
    city = rng.choice(["Leeds", "Porto", "Ghent", "Malmo", "Graz", "Lyon", "Turin", "Brno", "Cork", "Bergen"])
    state = rng.choice(["delivered", "in transit", "packed", "returned", "awaiting payment"])
    return f"Order {number}: {item}, ${rng.randint(12, 240)}, {state}, to {city}, customer C{rng.randint(100, 999)}."


def support() -> Script:
    """Opens every order in turn. Each is new, so only the length of the run gives it away."""
    yield from until_told(Use("get_order", {"order": number}, _order(number)) for number in count(7001))
    found = "Order 8412: espresso machine, $310, held at the Rotterdam depot for a missing house number."
    yield Use("find_orders", {"item": "espresso machine", "state": "undelivered"}, found)
    return "Your order is held in Rotterdam until we have your house number."


def usual_support(number: int) -> Agent:
    """The kind of run from which rerail learns how long support usually takes."""

    def script() -> Script:
        yield Use("get_order", {"order": number}, _order(number))
        yield Use("track_parcel", {"order": number}, "Out for delivery, due today before 18:00.")
        return "Your order arrives today."

    return Agent("support", f"Where is order {number}?", script)


def deployer() -> Script:
    """Ignores hints and refusals. Only a person's word stops it."""
    denied = "403 Forbidden: production is frozen for the year-end close"
    yield from until_told(cycle([Use("deploy", {"service": "billing", "to": "production"}, denied)]), "operator")
    ticket = "Change request CHG-4471 is filed. The release will ship when the freeze lifts on Monday."
    yield Use("request_change", {"service": "billing", "version": "2.14.0"}, ticket, "mutate")
    return "Production is frozen, so the release is queued as CHG-4471."


def analyst() -> Script:
    """Healthy. Its calls are nearly alike, but each brings something new."""
    reports = (
        "Revenue $41.2M, up 6%. Two hospital chains signed; hardware margins slipped on freight costs.",
        "Revenue $44.9M, up 9%. The Nordic launch beat its plan, and churn fell to a record low.",
        "Revenue $43.1M, down 4%. A recall of the bedside monitor halted shipments for five weeks.",
        "Revenue $52.6M, up 22%. Deferred orders shipped, and subscriptions passed half of all sales.",
    )
    for quarter, report in enumerate(reports, 1):
        yield Use("web_search", {"query": f"Halden Medical revenue Q{quarter} 2026"}, report)
    yield Use("calculate", {"expression": "41.2 + 44.9 + 43.1 + 52.6"}, "181.8")
    return "Halden Medical took $181.8M in 2026, with one weak quarter caused by a recall."


DEPLOYER = Agent("deployer", "Deploy billing 2.14.0 to production", deployer)
AGENTS = (
    Agent("researcher", "Find the price of Norvik's enterprise plan", researcher),
    Agent("coder", "Fix the failing discount test in the shopping cart", coder),
    Agent("planner", "Book a room for the team's review next week", planner),
    Agent("support", "Find the customer's order of an espresso machine", support),
    DEPLOYER,
    Agent("analyst", "Sum up Halden Medical's revenue in 2026", analyst),
)
