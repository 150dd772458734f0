"""Requests that are malformed, too large, too slow or too many. The daemon refuses them, and goes on."""

import json
import os
import re
import resource
import signal
import socket
from collections import Counter
from contextlib import ExitStack, suppress

import pytest

from programs import HANG_SECONDS
from wire import (
    SUBMISSION,
    assert_refused,
    assert_serves,
    dial,
    head,
    is_closed,
    receive,
    shared_daemon,
)

MESSAGE_BYTES, SUBMISSION_BYTES = 32 << 10, 8 << 20


@pytest.fixture(scope="module")
def daemon(build, tmp_path_factory):
    yield from shared_daemon(build, tmp_path_factory)


def test_wrong_routes(daemon):
    assert_refused(daemon.request("GET", "/v2/jobs"), 400, "version 2", "version 1")
    assert_refused(daemon.request("POST", "/v10/runners", {}), 400, "version 10", "version 1")
    for path in [
        "/index.html",
        "/v1",
        "/v1/jobs/",
        "/v1/jobs/-1",
        "/v1/jobs/1x",
        "/v1/jobs/" + "9" * 30,
        "/../tuned.db",
    ]:
        assert_refused(daemon.request("GET", path), 404, "no such route")
    assert_refused(daemon.request("GET", "/v1/jobs/777"), 404, "777")
    assert_refused(daemon.request("POST", "/v1/jobs/777/cancel", {}), 404, "777")
    wrong_method = daemon.request("PUT", "/v1/jobs", {})
    assert_refused(wrong_method, 405, "POST, GET")
    assert wrong_method.headers["Allow"] == "POST, GET"
    assert_refused(daemon.request("GET", "/v1/jobs/1/cancel"), 405, "POST")
    assert daemon.request("HEAD", "/health")[::2] == (200, b"")


@pytest.mark.parametrize("path", ["/v1/jobs", "/v1/runners"])
@pytest.mark.parametrize(
    ("body", "saying"),
    [
        (b'{"model": ', "not valid JSON"),
        (b"{} {}", "not valid JSON"),
        (b'{"a": "\\', "not valid JSON"),
        (b"[]", "JSON object"),
        (b"{}\0{", "byte 3 is a NUL"),
        (b'{"model": "a\\u0000b"}', "NUL"),
        (b'{"model": "\xff"}', "byte 12 is not UTF-8"),
        (b"[" * 20000, "nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_json(daemon, path, body, saying):
    assert_refused(daemon.request("POST", path, body), 400, "malformed", saying)


def test_json_is_bounded_by_its_structure_and_not_by_its_strings(daemon):
    assert_refused(daemon.request("POST", "/v1/jobs", {"a": [0] * 200000}), 400, "200000 values")
    name = '\\u0000 "' + "[" * 40
    assert daemon.post("/v1/jobs", SUBMISSION | {"model": name, "device": "another job"})["model"] == name


@pytest.mark.parametrize(
    "request_text",
    [
        b"\x16\x03\x01 no HTTP\r\n\r\n",
        b"POST /v1/jobs HTTP/1.1\r\nHost: localhost\r\nContent-Length: -1\r\n\r\n",
        b"POST /v1/jobs HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
        b"POST /v1/jobs HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n"
        b"Content-Type: application/json\r\n\r\nzz\r\n",
    ],
    ids=["binary", "negative length", "bad chunk, refused", "bad chunk, admitted"],
)
def test_malformed_http(daemon, request_text):
    with dial(daemon) as client, suppress(ConnectionResetError):
        client.sendall(request_text)
        assert re.match(rb"HTTP/1.1 4\d\d|$", client.recv(100))
    assert_serves(daemon)


def test_long_heads(fleet):
    daemon = fleet.daemon("--no-local", "--idle-timeout", 2)
    for size, status in [(30000, 200), (MESSAGE_BYTES, 431)]:
        with dial(daemon) as client:
            client.sendall(head(daemon, "GET /health", "X: " + "x" * size))
            assert receive(client).status == status
    daemon.wait_for_log("too long a head")


@pytest.mark.parametrize(("path", "limit"), [("/v1/runners", MESSAGE_BYTES), ("/v1/jobs", SUBMISSION_BYTES)])
def test_oversized_bodies(daemon, path, limit):
    assert_refused(daemon.request("POST", path, b"[]".ljust(limit)), 400, "JSON object")
    with dial(daemon) as client:
        client.sendall(head(daemon, f"POST {path}", f"Content-Length: {limit + 1}"))
        assert_refused(receive(client), 413, f"{limit} bytes")
    for extra, status in [(b"", 400), (b"1\r\n \r\n", 413)]:
        with dial(daemon) as client:
            client.sendall(head(daemon, f"POST {path}", "Transfer-Encoding: chunked"))
            client.sendall(b"%x\r\n%s\r\n%s0\r\n\r\n" % (limit, b"[]".ljust(limit), extra))
            assert_refused(receive(client), status)


def test_a_refusal_reaches_a_client_that_is_still_sending(daemon):
    reply = daemon.request("POST", "/v2/jobs", b" " * SUBMISSION_BYTES)
    assert_refused(reply, 400, "version 2")


def test_large_bodies_leave_room_for_runners(fleet):
    daemon = fleet.daemon("--no-local")
    padded = json.dumps(SUBMISSION).encode().ljust(MESSAGE_BYTES + 1)
    with ExitStack() as stack:
        for _ in range(8):
            client = stack.enter_context(dial(daemon))
            length = f"Content-Length: {SUBMISSION_BYTES}"
            client.sendall(head(daemon, "POST /v1/jobs", length, "Expect: 100-continue"))
            assert client.recv(100).startswith(b"HTTP/1.1 100")
        assert_refused(daemon.request("POST", "/v1/jobs", padded), 503, "too many large bodies")
        assert fleet.scripted(daemon).heartbeat().json() == {"lease": 0}
    daemon.wait_until(lambda: daemon.request("POST", "/v1/jobs", padded).status == 200)


@pytest.mark.parametrize("is_stopping", [False, True])
def test_many_submissions_at_once(fleet, is_stopping):
    daemon = fleet.daemon("--no-local")
    body = json.dumps(SUBMISSION).encode()
    with ExitStack() as stack:
        clients = [stack.enter_context(dial(daemon)) for _ in range(65)]
        assert_serves(daemon)  # so all are accepted
        daemon.send_signal(signal.SIGSTOP)
        os.waitpid(daemon.process.pid, os.WUNTRACED)
        for client in clients:
            client.sendall(head(daemon, "POST /v1/jobs", f"Content-Length: {len(body)}") + body)
        if is_stopping:
            daemon.send_signal(signal.SIGTERM)
        daemon.send_signal(signal.SIGCONT)
        statuses = Counter(receive(client).status for client in clients)
    if is_stopping:
        assert statuses.keys() <= {200, 503}
        assert daemon.wait() == 0
    else:
        assert statuses == {200: 64, 503: 1}
        assert daemon.post("/v1/jobs", SUBMISSION)["id"] == 1


def drip(client):
    """Sends a byte now and then, until the daemon has something to say."""
    client.settimeout(0.1)
    for _ in range(300):
        with suppress(TimeoutError):
            client.recv(1, socket.MSG_PEEK)
            return
        client.sendall(b"x")
    pytest.fail("the daemon never lost patience")


def test_stalled_and_dripping_clients(fleet):
    daemon = fleet.daemon("--no-local", "--idle-timeout", 1)
    start = head(daemon, "POST /v1/jobs", "Content-Length: 1000")
    in_a_line = start[: start.index(b"Host") + 8]  # not after a CR, which newer servers refuse at once
    with ExitStack() as stack:
        mute, idle, in_head, in_body = (stack.enter_context(dial(daemon)) for _ in range(4))
        idle.sendall(head(daemon, "GET /health"))
        assert receive(idle).status == 200
        in_head.sendall(in_a_line)
        in_body.sendall(start + b"{")
        assert_serves(daemon)
        for text in (in_a_line, start):
            with dial(daemon) as dripping:
                dripping.sendall(text)
                drip(dripping)
                assert_refused(receive(dripping), 408, "too slowly")
        for client in (in_head, in_body):
            assert_refused(receive(client), 408, "stalled", "1 s")
        assert all(map(is_closed, (mute, idle, in_head, in_body)))
    assert daemon.log.count("with 408") == 4
    assert daemon.log.count("it sent no request in time") == 1
    assert_serves(daemon)


def test_waiting_for_a_lease_is_not_idle_and_ends_with_the_daemon(fleet):
    daemon = fleet.daemon("--no-local", "--idle-timeout", 1, "--runner-timeout", 600)
    runner = fleet.scripted(daemon)
    assert runner.poll() is None  # the calibration
    with dial(daemon) as waiting:
        waiting.sendall(head(daemon, f"POST {runner.path}/leases"))
        for _ in range(2):
            with dial(daemon) as mute:
                assert is_closed(mute)
        assert daemon.stop() == 0
        assert receive(waiting).status in (204, 503)


def test_too_many_connections(fleet):
    def lower_the_limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 250))

    daemon = fleet.daemon("--no-local", preexec_fn=lower_the_limit)
    daemon.wait_for_log("allows only 18 connections")
    with ExitStack() as stack:
        held = [stack.enter_context(dial(daemon)) for _ in range(18)]
        assert_refused(daemon.request("GET", "/health"), 503, "too many connections", "18")
        surplus = [stack.enter_context(dial(daemon)) for _ in range(40)]
        assert all(map(is_closed, surplus))
        assert "closed a connection from 127.0.0.1: there are too many connections" in daemon.log
        for client in held:
            client.sendall(head(daemon, "GET /health"))
            assert receive(client).status == 200
    daemon.wait_until(lambda: daemon.request("GET", "/health").status == 200)


def test_a_full_fleet_of_connections_under_the_usual_limit(fleet):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limits[1] < 4096:
        pytest.skip("the hard limit on open files is too low")
    with ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, limits[1]))
        daemon = fleet.daemon("--no-local", "--idle-timeout", HANG_SECONDS)
        resource.setrlimit(resource.RLIMIT_NOFILE, (4096, limits[1]))
        for _ in range(2200):
            client = stack.enter_context(dial(daemon))
            client.sendall(head(daemon, "GET /health"))
            assert client.recv(1000).startswith(b"HTTP/1.1 200")
        assert_refused(daemon.request("GET", "/health"), 503, "2200")


def test_a_flood_of_refusals_is_counted_and_not_logged(fleet):
    daemon = fleet.daemon("--no-local")
    for _ in range(200):
        assert daemon.request("GET", "/absent").status == 404
    assert daemon.stop() == 0
    left_out = sum(map(int, re.findall(r"(\d+) more refusals", daemon.log)))
    assert left_out > 0
    assert daemon.log.count("with 404") + left_out == 200
