"""No client stalls the service for the others, or keeps it from stopping."""

import asyncio
import contextlib
import json
import resource
import select
import socket
import threading
from urllib.parse import urlsplit

import pytest
import requests

from mtgraph import api
from mtgraph.contract.errors import Stopped
from mtgraph.pipeline.serving.batcher import ROUND_COST, Batcher, Item
from mtgraph.pipeline.serving.service import Input, Model, Service
from support.commands import wait_until
from support.service import service

SHORT = {"src": [{"text": "cat sees dog"}]}
COSTLY = {"text": "cat sees red dog " * 1170, "options": {"beam_size": 32}}
HEAD = b"POST /translate HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"


@pytest.fixture
def connect():
    """Sends bytes or a whole request to a service, and leaves the connection open."""
    with contextlib.ExitStack() as stack:

        def send(served, content):
            if isinstance(content, dict):
                content = HEAD % len(body := json.dumps(content).encode()) + body
            address = "127.0.0.1", urlsplit(served.url).port
            connection = stack.enter_context(socket.create_connection(address, timeout=60))
            connection.sendall(content)
            return connection

        yield send


def status_of(served, body):
    return requests.post(served.url + "translate", json=body, timeout=60).status_code


def is_answered(connection):
    return bool(select.select([connection], [], [], 0)[0])


def test_costly_requests_hold_up_no_other_and_end_with_their_client(models, connect, tmp_path):
    # Too large for the small requests' queue, but done at once if the other has room.
    probe = {"src": [{"text": "." * 2000}]}
    # Minutes of work, so that no processor ends it before the test does. The queue holds two.
    costly = {"src": [COSTLY] * 400}
    limits = "--max-queue=800", "--max-body=9000000", "--timeout=500"
    with (
        (tmp_path / "log").open("w") as log,
        service(models["joint"], *limits, stderr=log) as served,
    ):
        clients = [connect(served, costly) for _ in range(3)]
        wait_until(lambda: any(map(is_answered, clients)))
        staying, leaving, refused = sorted(clients, key=is_answered)
        assert refused.recv(12) == b"HTTP/1.1 429"
        assert [status_of(served, SHORT) for _ in range(10)] == [200] * 10
        assert status_of(served, probe) == 429
        leaving.close()
        wait_until(lambda: status_of(served, probe) == 200)
        assert not is_answered(staying)

        # Neither does work that is under way, or an upload that never ends, outlast a signal.
        connect(served, HEAD % 99 + b"{")
        assert status_of(served, SHORT) == 200
        served.terminate()
        assert served.wait(60) == 130
        assert staying.recv(12) == b"HTTP/1.1 503"
    assert (tmp_path / "log").read_text() == ""


def test_stalled_clients_time_out_and_never_use_up_the_files(models, connect, tmp_path):
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    with (
        (tmp_path / "log").open("w") as log,
        service(models["joint"], "--timeout=1", stderr=log, preexec_fn=few_files) as served,
    ):
        for _ in range(100):
            connect(served, HEAD % 99 + b"{")
        assert status_of(served, SHORT) == 200
        silent, headless, bodiless = (connect(served, each) for each in (b"", b"POST", HEAD % 99))
        assert status_of(served, {"src": [COSTLY] * 40}) == 504
        served_again = status_of(served, SHORT)
        assert (served_again, bodiless.recv(12)) == (200, b"HTTP/1.1 408")
        assert silent.recv(1) == headless.recv(1) == b""
    assert (tmp_path / "log").read_text() == ""


def test_abandoned_work_stops_within_its_sentence(models):
    translator, started, outcomes = api.load_translator(models["joint"]), threading.Event(), []
    search, cancelled = translator.search, threading.Event()

    def watched(*arguments):
        started.set()
        cancelled.wait(60)
        try:
            outcomes.append(search(*arguments))
        except Stopped:
            outcomes.append("stopped")
            raise

    translator.search = watched
    served = Service(lambda: Model("toy", translator), 9)

    async def hang_up():
        inputs = [Input(COSTLY["text"], "", {"beam-size": 32})]
        request = asyncio.create_task(served.translate("client", inputs, None, False))
        await asyncio.to_thread(started.wait, 60)
        request.cancel()
        await asyncio.wait([request])
        cancelled.set()

    asyncio.run(hang_up())
    assert served.batcher.close(60)
    assert outcomes == ["stopped"]


class Recorder(list):
    """An operation that notes its items in the order of their rounds."""

    max_batch_size = None

    def __call__(self, values, _):
        self.extend(values)
        return values


def test_clients_share_by_cost_however_many_requests_they_make():
    batcher, done = Batcher(), Recorder()

    async def crowd():
        many = [batcher.run("a", [Item(done, "a", ROUND_COST)] * 4) for _ in range(50)]
        one = batcher.run("b", [Item(done, "b", ROUND_COST / 4)] * 80)
        return (await asyncio.gather(*many, one))[-1]

    assert asyncio.run(crowd()) == ["b"] * 80
    before_the_last = done[: len(done) - done[::-1].index("b")]
    # 20 of them cost what the other client's 80 do.
    assert 15 <= before_the_last.count("a") <= 30


@pytest.mark.parametrize("size", [(2 * ROUND_COST, False), (1, True)])
def test_slow_work_leaves_a_thread_free(size):
    batcher, light, release = Batcher(), Recorder(), threading.Event()

    def heavy(values, _):
        return [release.wait(60)] * len(values)

    heavy.max_batch_size = None

    async def overtake():
        slow = asyncio.gather(*(batcher.run(c, [Item(heavy, 0, *size)] * 2) for c in "ab"))
        await asyncio.sleep(0)
        await batcher.run("c", [Item(light, "short", 3 * ROUND_COST / 4)] * 20)
        release.set()
        return await slow

    assert asyncio.run(overtake()) == [[True, True]] * 2


def test_a_prefix_is_limited_in_tokens(models):
    with service(models["joint"]) as served:
        body = {"src": [{"text": "cat", "target_prefix": "z " * 240}]}
        answer = requests.post(served.url + "translate", json=body, timeout=60)
    assert answer.status_code == 400 and "over 200 tokens" in answer.json()["message"]


def test_a_round_holds_few_sentences_however_short_they_are(models, monkeypatch):
    translator, sizes = api.load_translator(models["joint"]), []
    search = type(translator).search

    def counting(self, sentences, *others):
        sizes.append(len(sentences))
        return search(self, sentences, *others)

    monkeypatch.setattr(type(translator), "search", counting)
    served = Service(lambda: Model("toy", translator), 10)
    asyncio.run(served.translate("a", [Input("cat\n" * 1000, "", {})], None, False))
    assert sum(sizes) == 1000 and max(sizes) * translator.settings.beam_size <= 500
