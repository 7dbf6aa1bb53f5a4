import pytest

from tools import chromium


@pytest.fixture(scope="session")
def browser():
    with chromium.launch() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A tab without a network. Its test fails if a script throws or a request leaves the disk."""
    page = browser.new_page(offline=True, viewport={"width": 1280, "height": 900})
    page.set_default_timeout(120_000)
    faults = []
    page.on("pageerror", lambda error: faults.append(f"script error: {error}"))
    page.on("requestfailed", lambda request: faults.append(f"failed to load {request.url[:200]}"))
    page.on(
        "request",
        lambda request: (
            request.url.startswith(("file:", "data:"))
            or faults.append(f"external request: {request.url}")
        ),
    )
    yield page
    page.close()
    assert faults == []
