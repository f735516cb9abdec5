"""The viewer as a web page on 127.0.0.1, which no other page can read, frame or drive.

A request must name this server as its host, which defeats DNS rebinding, and must not come from another
origin. A command must also carry a token that only the page holds.
"""

from __future__ import annotations

import contextlib
import io
import json
import secrets
import socket
import socketserver
import string
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib import resources
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from operant.evaluation._options import View

# The policy forbids inline scripts and styles, so the page keeps its own in separate files.
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src blob: data:; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def _static(name: str) -> str:
    return (resources.files(__package__) / "static" / name).read_text("utf-8")


class _Handler(BaseHTTPRequestHandler):
    server: WebDisplay
    timeout = 5

    def log_message(self, *_: object) -> None:
        pass

    def _reply(self, status: HTTPStatus, body: str | bytes = "", kind: str = "text/plain") -> None:
        if isinstance(body, str):
            body, kind = body.encode(), f"{kind}; charset=utf-8"
        self.send_response(status)
        for name, value in (_HEADERS | {"Content-Type": kind, "Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def _is_same_origin(self) -> bool:
        host = self.headers.get("Host", "")
        # Any port, since a tunnel may forward another to this one.
        is_local = host.partition(":")[0] in ("127.0.0.1", "localhost")
        return is_local and self.headers.get("Origin") in (None, f"http://{host}")

    def do_GET(self) -> None:
        display, path = self.server, self.path.partition("?")[0]
        foreign = path != "/" and self.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
        frame, status = display.latest
        if foreign or not self._is_same_origin():
            self._reply(HTTPStatus.FORBIDDEN, "Only the viewer's own page may ask for this.")
        elif path in display.files:
            self._reply(HTTPStatus.OK, *display.files[path])
        elif path == "/status":
            self._reply(HTTPStatus.OK, json.dumps(status), "application/json")
        elif path == "/frame" and frame is not None:
            encoded = io.BytesIO()
            Image.fromarray(frame).save(encoded, display.view.format, quality=display.view.quality)
            self._reply(HTTPStatus.OK, encoded.getvalue(), f"image/{display.view.format}")
        else:
            self._reply(HTTPStatus.NO_CONTENT if path == "/frame" else HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        token = self.headers.get("X-Operant-Token", "").encode()
        if not self._is_same_origin() or not secrets.compare_digest(token, self.server.token.encode()):
            self._reply(HTTPStatus.FORBIDDEN, "Only the viewer's own page may give commands.")
        elif self.path in ("/skip", "/quit"):
            self.server.command(self.path[1:])
            self._reply(HTTPStatus.NO_CONTENT)
        else:
            self._reply(HTTPStatus.NOT_FOUND)


class WebDisplay(socketserver.ThreadingTCPServer):
    """Frames are encoded when a browser asks, so a page that nobody has open costs the run little."""

    allow_reuse_address = True

    def __init__(self, view: View, command: Callable[[str], None]) -> None:
        self.view, self.command, self.token = view, command, secrets.token_hex(16)
        page = string.Template(_static("index.html")).substitute(token=self.token, period=min(1000, 1000 / view.fps))
        self.files = {
            "/": (page, "text/html"),
            "/viewer.js": (_static("viewer.js"), "text/javascript"),
            "/viewer.css": (_static("viewer.css"), "text/css"),
        }
        try:
            super().__init__(("127.0.0.1", view.port), _Handler)
        except OSError as error:
            raise OSError(f"port {view.port} cannot be used ({error.strerror}); 'http:0' takes any free one") from None
        self.url = f"http://127.0.0.1:{self.server_address[1]}/"
        self.latest: tuple[NDArray[np.uint8] | None, dict[str, str]] = None, {}
        self._connections: set[socket.socket] = set()
        self._thread = threading.Thread(target=self.serve_forever, args=[0.05], name="operant-viewer", daemon=True)
        self._thread.start()

    def process_request(self, request: Any, client_address: tuple[str, int]) -> None:
        self._connections.add(request)
        super().process_request(request, client_address)

    def close_request(self, request: Any) -> None:
        self._connections.discard(request)
        super().close_request(request)

    def handle_error(self, *_: object) -> None:
        """Ignore it: browsers hang up in mid-request all the time."""

    def poll(self) -> None:
        """Nothing to do: commands arrive on the server's threads."""

    def show(self, frame: NDArray[np.uint8], status: dict[str, str]) -> None:
        self.latest = frame.copy(), status

    def close(self) -> None:
        self.shutdown()
        self._thread.join()
        for connection in self._connections.copy():  # browsers open some ahead of need, and leave them idle
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RD)
        self.server_close()
