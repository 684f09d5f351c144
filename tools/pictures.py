"""Draws the manual's pictures: `python -m tools.pictures DEMO_CONFIG INCIDENT.html`. It needs Chromium.

The config is that of `gridcls demo`, and the page is from `gridcls report --incident`.
"""

import asyncio
import re
import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

from gridcls.config.load import load
from gridcls.labeling.screen.app import ReviewApp
from gridcls.store.database import Store

IMAGES = Path(__file__).parent.parent / "docs" / "images"
_SCREENS = (80, 24), (160, 50)
_MOST_SKIPS = 30
_FLAGS = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND"]


async def review_screen(store: Store, size: tuple[int, int]) -> str:
    """As SVG, at the first fault in the queue."""
    app = ReviewApp(store, "operator")
    async with app.run_test(size=size) as pilot:
        for _ in range(_MOST_SKIPS):
            await pilot.pause()
            if "fault_current" in getattr(app.session.item.subject, "measures", {}):
                break
            await pilot.press("s")
        # Its font would come from the internet.
        svg = re.sub(r"@font-face \{.*?\}", "", app.export_screenshot(title="gridcls label"), flags=re.DOTALL)
        return svg.replace("Fira Code", "DejaVu Sans Mono")


def main(config: Path, report: Path) -> None:
    with Store(load(config)) as store:
        screens = {size: asyncio.run(review_screen(store, size)) for size in _SCREENS}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_FLAGS)
        page = browser.new_page(viewport={"width": 1200, "height": 1035})
        page.set_default_timeout(180_000)
        page.goto(report.resolve().as_uri())
        page.wait_for_selector(".scatterlayer .trace")
        page.screenshot(path=IMAGES / "incident-page.png")
        for (columns, rows), svg in screens.items():
            page.set_content(f'<div style="width: {12 * columns}px">{svg}</div>')
            page.locator("svg").screenshot(path=IMAGES / f"label-{columns}x{rows}.png", omit_background=True)
        browser.close()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
