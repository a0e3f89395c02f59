"""How long the console takes to load in Chromium, with a large fleet and a long run made of recorded steps.

python -m benchmarks.console FOLDER
"""

import statistics
import time
from itertools import chain, cycle, islice

from benchmarks.runs import events
from benchmarks.worker_rig import arguments, rig
from rerail.detectors.embedding import load_embedder
from tests.server.console.browser import chromium
from tests.server.console.runs import looping
from tests.services import Rerail, free_port
from tests.streams.driver import Driver

STEPS_EACH = 4
PAUSED = 200
UPDATES_S = 6

# Milliseconds from the start of navigation until a frame that holds the view has been painted.
PAINTED = """window.painted = new Promise((done) => new MutationObserver(() => {
  if (document.querySelector("main .card")) requestAnimationFrame(() => setTimeout(() => done(performance.now())));
}).observe(document, {childList: true, subtree: true}))"""


def fill(connection, runs, options):
    driver = Driver(connection, load_embedder())
    driver.settings.change({"ladder": {"pause_ttl_s": 3600}}, "benchmark")
    for name, count in (("short", 20), ("long", options.steps)):
        steps = islice(cycle(chain.from_iterable(run["steps"] for run in runs)), count)
        whole = runs[0] | {"run_id": name, "agent": "rare", "steps": [step | {"step": None} for step in steps]}
        driver.feed(list(events(whole))[:-1])
    copies = zip(range(options.open - PAUSED - 2), cycle(runs))
    driver.feed(
        event
        for number, run in copies
        for event in list(events(run | {"run_id": f"run-{number}", "steps": run["steps"][:STEPS_EACH]}))[:-1]
    )
    driver.feed(event for number in range(PAUSED) for event in looping(f"stuck-{number}"))


def load(browser, url):
    """In a fresh profile, so with nothing cached."""
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        page = context.new_page()
        page.add_init_script(PAINTED)
        page.goto(url)
        milliseconds = page.evaluate("painted")
        assert page.locator("tbody tr, .step").count(), url
        return milliseconds


def server_share(browser, url, server):
    """The share of a core that one open page costs the server."""
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(url)
        page.wait_for_selector("main .card")
        before = server.cpu_seconds
        time.sleep(UPDATES_S)
        return (server.cpu_seconds - before) / UPDATES_S


def main():
    runs, options = arguments(__doc__, open=10_000, steps=5000, loads=7)
    views = {
        f"fleet of {options.open:,} open runs": "",
        "fleet, filtered to a rare agent": "?agent=rare",
        f"{PAUSED} runs waiting": "waiting",
        "run of 20 steps": "run?id=short",
        f"run of {options.steps:,} steps": "run?id=long",
    }
    with rig() as parts, chromium() as browser:
        connection, port = parts.connection(4), free_port()
        fill(connection, runs, options)
        with Rerail(connection, parts.folder / "server.log", "serve", "--port", port, says="serving on") as server:
            urls = [f"http://127.0.0.1:{port}/#/{view}" for view in views.values()]
            load(browser, urls[0])  # lets Chromium finish starting
            rounds = [[load(browser, url) for url in urls] for _ in range(options.loads)]  # in turn, to share any noise
            print(f"{'':32}{'fastest':>10}{'median':>10}{'slowest':>10}  server CPU while open")
            for name, url, times in zip(views, urls, zip(*rounds, strict=True), strict=True):
                spread = "".join(f"{pick(times):7.0f} ms" for pick in (min, statistics.median, max))
                print(f"{name:32}{spread}  {server_share(browser, url, server):.1%} of a core")


if __name__ == "__main__":
    main()
