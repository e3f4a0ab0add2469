"""How long the pages take over a large store: PYTHONPATH=tests python benchmarks/pages.py [--folder DIR]"""

import time

from large_store import LONG_RUNS, daemon_on_a_large_store

from support.browser import open_browser


def main():
    with daemon_on_a_large_store(__doc__) as daemon, open_browser() as browser:
        spans, runs, newest = daemon.value("SELECT sum(length(spans.id)), count(), max(start) FROM stored_traces")
        print(f"{spans:,} spans in {runs:,} runs. Seconds until the page shows, and until its totals do; best of 3.")
        day = f"since={newest:%Y-%m-%d}"
        paths = [
            "/",
            "/?errors=1",
            f"/?{day}",
            "/?order=cost",
            "/?q=planted",
            f"/overview?{day}",
            "/overview?since=all",
        ]
        page = browser.new_page()
        for path in [f"/runs/{LONG_RUNS[0]}", *paths]:
            shown, complete = map(min, zip(*(visit(page, daemon.url(path, "admin")) for _ in range(3)), strict=True))
            print(f"{shown:6.2f} {complete:6.2f}  {path}", flush=True)


def visit(page, url):
    started = time.perf_counter()
    assert page.goto(url, timeout=120_000).ok
    page.evaluate("new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)))")
    shown = time.perf_counter() - started
    page.locator("[aria-busy]").first.wait_for(state="detached", timeout=120_000)
    assert not page.locator("[role=alert]").count()
    return shown, time.perf_counter() - started


if __name__ == "__main__":
    main()
