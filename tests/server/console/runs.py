from urllib.parse import urlencode

from tests.streams.traffic import novel, repeat, start

TO_HINT, TO_BLOCK, TO_PAUSE = 3, 5, 11  # repeats, under the default settings


def looping(run_id, repeats=TO_PAUSE, **more):
    return [start(run_id, **more), *(repeat(run_id) for _ in range(repeats))]


def healthy(run_id, steps=3, **more):
    return [start(run_id, **more), *(novel(run_id, number) for number in range(steps))]


def run_view(run_id):
    return f"run?{urlencode({'id': run_id})}"


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def tab_to(page, target):
    """Reach an element with the Tab key alone."""
    target.wait_for()
    for _ in range(80):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab never reaches {target}")
