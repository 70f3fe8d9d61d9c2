"""Works a page as someone without a mouse does, so whatever Tab cannot reach fails the test."""

from playwright.sync_api import expect

MOST_TABS = 200
SKIP = ">Skip to the content</a>"


def reach(target):
    expect(target).to_be_visible()
    page = target.page
    page.wait_for_load_state()
    wanted = target.evaluate("(element) => element.outerHTML")  # a live page may replace it
    for _ in range(MOST_TABS):
        focused = page.evaluate("document.activeElement.outerHTML")
        if focused == wanted:
            return page.keyboard
        page.keyboard.press("Enter" if focused.endswith(SKIP) else "Tab")
    raise AssertionError(f"Tab never reaches {target}")


def press(page, name):
    """A button or a link that leads to another page."""
    button, link = (page.get_by_role(role, name=name, exact=True) for role in ("button", "link"))
    keyboard = reach(button.or_(link).last)
    with page.expect_navigation():
        keyboard.press("Enter")


def fetch(page, name):
    """A button or a link that downloads a file."""
    keyboard = reach(page.get_by_text(name, exact=True))
    with page.expect_download() as download:
        keyboard.press("Enter")
    return download.value


def write(page, label, text):
    keyboard = reach(page.get_by_label(label))
    keyboard.press("Control+A")
    keyboard.insert_text(text)


def tick(page, label):
    reach(page.get_by_label(label)).press("Space")
