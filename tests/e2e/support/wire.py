"""HTTP by hand, for requests that no client would send; and the manual's examples."""

import http.client
import re
from contextlib import closing, suppress

from fleet import Fleet, Reply
from programs import EXAMPLES, Programs

ROOT = EXAMPLES.parent
TASK = {"name": "twice", "weight": 1, "text": "input a: f32[64]\noutput b[i:64] = a[i] * 2.0"}
SUBMISSION = {"model": "scale", "tasks": [TASK]}


def example(page, containing):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    [block] = [block for block in blocks if containing in block]
    return block


def shared_daemon(build, tmp_path_factory):
    """For a module's fixture: one daemon meets many bad requests, and must outlive them all."""
    cli = Programs(build, tmp_path_factory.mktemp("shared"))
    with closing(Fleet(cli, tmp_path_factory.mktemp("logs"))) as fleet:
        shared = fleet.daemon("--no-local")
        yield shared
        assert shared.stop() == 0


def assert_refused(reply, status, *saying):
    assert reply.status == status, reply.body
    assert reply.headers["Content-Type"] == "application/json"
    assert reply.json()["hint"]
    for text in saying:
        assert text in reply.json()["error"]


def assert_serves(daemon):
    assert "jobs" in daemon.get("/v1/jobs")


def dial(daemon):
    connection = daemon.connect()
    connection.connect()
    return connection.sock


def head(daemon, line, *headers):
    token = [f"Authorization: Bearer {daemon.token}"] if daemon.token else []
    lines = [f"{line} HTTP/1.1", "Host: localhost", "Content-Type: application/json", *token, *headers]
    return "\r\n".join([*lines, "", ""]).encode()


def receive(client):
    with closing(http.client.HTTPResponse(client)) as reply:
        reply.begin()
        return Reply(reply.status, reply.headers, reply.read())


def is_closed(client):
    with suppress(ConnectionResetError):
        return client.recv(1) == b""
    return True
