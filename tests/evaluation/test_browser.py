"""The viewer's page in Chromium, which can reach nothing but 127.0.0.1."""

import contextlib
import ctypes
import fcntl
import functools
import shutil
import socket
import struct
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from evaluation.toys import wait_for
from evaluation.watching import watched

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(CHROMIUM is None, reason="needs chromium")]

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
RED = """() => {
  const canvas = new OffscreenCanvas(12, 8).getContext("2d");
  canvas.drawImage(document.getElementById("frame"), 0, 0);
  return canvas.getImageData(0, 0, 1, 1).data[0];
}"""


@pytest.fixture(scope="module")
def loopback_only():
    """Gives this thread, and all that it starts, a network of its own.

    No flag stops Chromium from asking for a route to a public IPv6 address. Here there is none.
    """
    libc, new_network, set_flags, up = ctypes.CDLL(None), 0x40000000, 0x8914, 1
    if sys.platform != "linux":
        pytest.skip("needs Linux's network namespaces")
    with open("/proc/thread-self/ns/net") as before:
        if libc.unshare(new_network):
            pytest.skip("needs a network namespace: run as root, or under `unshare -rn`")
        try:
            with socket.socket() as handle:
                fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))
            yield
        finally:
            assert libc.setns(before.fileno(), new_network) == 0


@pytest.fixture(scope="module")
def browser(loopback_only):
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)


@pytest.fixture
def page(browser):
    with contextlib.closing(browser.new_page()) as page:
        yield page


def shows(page, name, text):
    playwright.expect(page.locator(f"#{name}")).to_have_text(text, timeout=60_000)


def test_the_page_shows_frames_and_text_and_its_controls_work(page):
    instruction = "<img src=x onerror=\"document.title='run'\"><script>document.title='run'</script> &amp; {token}"
    problems = []
    page.on("pageerror", problems.append)
    with watched(instruction, format="png") as site:
        page.goto(site.url)
        shows(page, "state", "Running")
        shows(page, "instruction", instruction)
        assert page.locator("#instruction *").count() == 0 and page.title() == "Operant"
        wait_for(lambda: page.evaluate(RED) == 200)
        page.click("#skip")
        shows(page, "episode", "1")
        wait_for(lambda: page.evaluate(RED) == 100)
        page.keyboard.press("q")
        shows(page, "state", "The run has ended")
        assert [episode.end_reason for episode in site.future.result(60).episodes] == ["skipped"] * 2
    assert page.locator("#quit").is_disabled() and problems == []


OTHER_PAGE = """async ([url, token]) => {
  const loads = (tag, src) => new Promise((resolve) => document.body.append(Object.assign(
    document.createElement(tag), { src, onload: () => resolve(true), onerror: () => resolve(false) })));
  const works = (...request) => fetch(...request).then((response) => response.ok, () => false);
  await loads("iframe", url);
  return [
    await works(url + "quit", { method: "POST", mode: "no-cors" }),
    await works(url + "quit", { method: "POST", headers: { "X-Operant-Token": token } }),
    await works(url),
    await works(url + "status"),
    await loads("img", url + "frame"),
  ];
}"""


def test_another_page_can_neither_drive_nor_read_nor_frame_it(page, tmp_path):
    (tmp_path / "index.html").write_text("<body>Another site</body>")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as other, watched() as site:
        other.daemon_threads = False
        (thread := threading.Thread(target=other.serve_forever, args=[0.05])).start()
        try:
            page.goto(site.url)
            token = page.evaluate("document.body.dataset.token")
            page.goto(f"http://127.0.0.1:{other.server_port}/")
            assert page.evaluate(OTHER_PAGE, [site.url, token]) == [False] * 5
            assert page.frames[1].locator("#quit").count() == 0
            step = int(site.status()["step"])
            wait_for(lambda: int(site.status()["step"]) > step + 2)
            assert not site.future.done()
        finally:
            page.context.close()
            other.shutdown()
            thread.join()
