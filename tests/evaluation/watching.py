"""A run with the web viewer, in a thread of its own."""

import contextlib
import http.client
import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import numpy as np
from evaluation.toys import Counter, idle, run, wait_for

import operant
from operant.evaluation.spec import ModelSpec, Text


class Lamp(Counter):
    """Its picture's upper half has its seed for a red, and its lower half is blue."""

    render_mode = "rgb_array"

    def render(self):
        frame = np.zeros((8, 12, 3), np.uint8)
        frame[:4, :, 0], frame[4:, :, 2] = self.length % 256, 255
        return frame


ENDLESS = [10**9 + red for red in (200, 100, 50)]  # 256 divides 10**9
READER = operant.Model(idle, spec=ModelSpec(Text(fallback="")))


class Watched(operant.RunHooks):
    url = None

    def on_run_start(self, context):
        self.url = context.view_url

    def request(self, method, path, **headers):
        with contextlib.closing(http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=30)) as connection:
            connection.request(method, path, headers={name.replace("_", "-"): value for name, value in headers.items()})
            response = connection.getresponse()
            return response.status, response.read()

    def status(self):
        return json.loads(self.request("GET", "/status")[1])


@contextlib.contextmanager
def watched(instruction=None, **view):
    hooks, token = Watched(), operant.CancelToken()
    view = operant.View("http", 0, pace=200, **view)
    with ThreadPoolExecutor(1) as pool:
        options = {"seeds": ENDLESS, "view": view, "hooks": hooks, "cancel": token, "instruction": instruction}
        hooks.future = pool.submit(run, READER, Lamp, num_envs=2, **options)
        try:
            wait_for(lambda: (hooks.future.done() and hooks.future.result()) or (hooks.url and hooks.status()))
            yield hooks
        finally:
            token.cancel()
