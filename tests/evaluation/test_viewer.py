import contextlib
import io
import os
import pty
import re
import select
import socket
import sys
import termios
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import gymnasium as gym
import numpy as np
import pytest
from evaluation.toys import Counter, Recorder, balance, idle, raising, run, wait_for
from evaluation.watching import ENDLESS, READER, Lamp, Watched, watched
from PIL import Image

import operant
from operant import View
from operant.evaluation._options import as_view
from operant.evaluation._viewer import progress as progress_bar


def test_shorthands():
    shorthands = [True, "both", "http:81", False, None]
    assert list(map(as_view, shorthands)) == [View(), View("both"), View("http", 81), None, None]
    assert View() == View("terminal", 8008, 30, "render", "jpeg", 75)


def token_of(site):
    return re.search(r'data-token="(\w+)"', site.request("GET", "/")[1].decode())[1]


def frame_of(site):
    return Image.open(io.BytesIO(site.request("GET", "/frame")[1]))


def assert_closed(url):
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", urlsplit(url).port))


def test_the_page_follows_the_lowest_live_episode_through_skip_and_quit():
    with watched(format="png") as site:
        assert site.url.startswith("http://127.0.0.1:")
        status = site.status()
        assert (status["episode"], status["seed"], status["chunk"]) == ("0", str(ENDLESS[0]), "1/1")
        assert {"step", "reward", "outcome", "predict", "stepping"} < set(status)
        assert (frame_of(site).format, frame_of(site).getpixel((0, 0))) == ("PNG", (200, 0, 0))
        assert site.request("POST", "/skip", X_Operant_Token=token_of(site))[0] == 204
        wait_for(lambda: site.status()["episode"] == "1")
        assert site.status()["outcome"].startswith("episode 0: skipped")
        assert frame_of(site).getpixel((0, 0)) == (100, 0, 0)
        assert site.request("POST", "/quit", X_Operant_Token=token_of(site))[0] == 204
        result = site.future.result(60)
    assert [(e.index, e.truncated, e.end_reason) for e in result.episodes] == [(k, True, "skipped") for k in (0, 1)]
    assert not result.complete and not result.reproducible
    assert_closed(site.url)


def test_only_its_own_page_is_answered():
    with watched() as site:
        own = {"X_Operant_Token": token_of(site)}
        for headers in {}, {"X_Operant_Token": "é"}, own | {"Origin": "http://127.0.0.1:1"}, own | {"Origin": "null"}:
            assert site.request("POST", "/quit", **headers)[0] == 403
        for path in "/", "/status", "/frame":
            assert site.request("GET", path, Host="rebound.invalid")[0] == 403
        assert site.request("GET", "/frame", Sec_Fetch_Site="cross-site")[0] == 403
        assert site.request("GET", "/quit", **own)[0] == site.request("GET", "/../setup.py")[0] == 404
        step = int(site.status()["step"])
        wait_for(lambda: int(site.status()["step"]) > step + 2)
        assert frame_of(site).format == "JPEG" and site.status()["finished"] == "0 of 3"


def test_the_port_is_freed_after_a_failure_with_a_browser_still_connected():
    with contextlib.ExitStack() as stack:

        class Failing(Watched):
            def on_step(self, event):
                stack.enter_context(socket.create_connection(("127.0.0.1", urlsplit(self.url).port)))
                self.status()
                raise KeyError

        with pytest.raises(KeyError):
            run(idle, Lamp, view="http:0", hooks=(site := Failing()))
        assert_closed(site.url)


@pytest.mark.parametrize("env", ["CartPole-v1", gym.spec("CartPole-v1")])
def test_watching_a_prefetching_run_does_not_change_it_and_excess_frames_are_dropped(env):
    class Chunks(operant.Model):
        def predict_chunk_batch(self, observations):
            return balance(observations)[:, None].repeat(2, axis=1)

    class Looking(Watched):
        def on_episode_end(self, result):
            seen.append((frame_of(self).size, self.status()["step"]))

    seen, options = [], {"episodes": 3, "execution_horizon": 2, "prefetch_lead": 1, "max_episode_steps": 9}
    assert run(Chunks(), env, view=View("http", 0, fps=1e-6), hooks=Looking(), **options) == run(
        Chunks(), env, **options
    )
    assert seen == [((600, 400), "0")] * 3


def test_the_outcome_shows_each_agents_own_success():
    class Looking(Watched):
        def on_episode_end(self, result):
            outcomes.append(self.status()["outcome"])

    outcomes, envs = [], operant.make_multi("PursuitEvasion-v0", 1)
    view = View("http", 0, fps=1e9)
    result = run(operant.RandomModel(), envs, episodes=2, max_episode_steps=1, view=view, hooks=Looking())
    assert outcomes[1].startswith("episode 0: step_cap, failure for guard_0, failure for bandit_0, reward guard_0 ")
    assert result.advisories == ()


def test_an_image_input_can_be_the_source():
    space = gym.spaces.Dict(eye=gym.spaces.Box(0, 1, (2, 3)))

    class Looking(Watched):
        def on_step(self, event):
            seen.append(np.array(frame_of(self)).tolist())

    seen, env = [], gym.wrappers.TransformObservation(Counter(), lambda _: {"eye": np.eye(2, 3)}, space)
    run(lambda rows: [[0]], env, seeds=[1], view=View("http", 0, source="eye", format="png"), hooks=Looking())
    assert seen == [(255 * np.eye(2, 3)[..., None].repeat(3, axis=2)).tolist()]


class Broken(Lamp):
    def render(self):
        raise RuntimeError("no screen")


@pytest.mark.parametrize(
    ("env", "view", "message"),
    [
        (Counter, "http:0", "renders no rgb_array frames"),
        (gym.envs.registration.EnvSpec("Plain-v0", Counter, disable_env_checker=True), "http:0", "renders no"),
        (Broken, "http:0", "no screen"),
        (Lamp, "terminal", "not a terminal"),
        (Lamp, "http:{}", "cannot be used"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*not in the possible render_modes")
def test_a_fault_warns_and_the_run_goes_on(env, view, message):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.warns(UserWarning, match=f"viewer is off.*{message}"):
        result = run(idle, env, seeds=[3, 2], view=view.format(taken.getsockname()[1]))
    assert result.complete and result.total_steps == 5


class Screen:
    def __init__(self, master):
        self.master, self.data = master, b""

    def text(self):
        while select.select([self.master], [], [], 0.01)[0]:
            self.data += os.read(self.master, 2**16)
        return self.data.decode(errors="replace")


@contextlib.contextmanager
def terminal():
    master, slave = pty.openpty()
    termios.tcsetwinsize(slave, (9, 120))
    settings = termios.tcgetattr(slave)
    with (
        open(slave) as keyboard,
        open(os.dup(slave), "w", encoding="utf-8") as out,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(sys, "stdin", keyboard)
        patch.setattr(sys, "stderr", out)
        yield Screen(master)
        assert termios.tcgetattr(slave) == settings
    os.close(master)


def test_the_terminal_draws_half_blocks_and_takes_keys():
    options = {"seeds": ENDLESS, "view": View(pace=200, fps=10), "cancel": (token := operant.CancelToken())}
    with terminal() as screen, ThreadPoolExecutor(1) as pool, contextlib.ExitStack() as stack:
        stack.callback(token.cancel)
        future = pool.submit(run, READER, Lamp, instruction="\x1b]0;mine\x07", **options)
        wait_for(lambda: "\x1b[38;2;200;0;0;48;2;200;0;0m" + 12 * "▀" in screen.text())
        os.write(screen.master, b"n")
        wait_for(lambda: "episode 1 |" in screen.text())
        os.write(screen.master, b"q")
        wait_for(lambda: screen.text() and future.done())
        assert [episode.end_reason for episode in future.result().episodes] == ["skipped"] * 2
        assert "\\x1b]0;mine\\x07" in screen.text() and "\x07" not in screen.text()
        assert screen.text().endswith("\x1b[?25h\x1b[?1049l")


def test_the_terminal_is_restored_after_ctrl_c():
    with terminal() as screen:
        with pytest.raises(KeyboardInterrupt):
            run(idle, Lamp, view="both:0", hooks=Recorder(react=raising(KeyboardInterrupt, ("on_step", 0, 0))))
        assert "http://127.0.0.1:" in screen.text() and screen.text().endswith("\x1b[?1049l")


def test_only_a_long_run_on_a_terminal_shows_progress(monkeypatch, capsys):
    def slow(observations):
        time.sleep(0.11)
        return idle(observations)

    monkeypatch.setattr(progress_bar, "_DELAY_S", 3600)
    with terminal() as screen:
        run(idle, seeds=[1])
        monkeypatch.setattr(progress_bar, "_DELAY_S", 0)
        run(idle, seeds=[1], progress=False)
        assert screen.text() == ""
        run(slow, seeds=[1, 2])
        assert "[############............] 1 of 2 episodes" in screen.text() and screen.text().endswith("\r\x1b[K")
    run(idle, seeds=[1])
    assert capsys.readouterr().err == ""
