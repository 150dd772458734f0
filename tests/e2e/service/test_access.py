"""Who may use a daemon: addresses, tokens, TLS and browsers; and its systemd units."""

import os
import re
import shlex
import shutil
import socket
import ssl
import subprocess
from pathlib import Path

import pytest

from programs import HANG_SECONDS, need
from wire import (
    ROOT,
    SUBMISSION,
    assert_refused,
    assert_serves,
    dial,
    example,
    head,
    is_closed,
    receive,
    shared_daemon,
)

TOKEN = "7f3c9e1b-the-right-token-52d8a604"
WRONG_TOKEN = TOKEN[:-1] + "5"
NO_TOKEN = {name: value for name, value in os.environ.items() if name != "TUNED_TOKEN"}


def make_identity(cli, folder="."):
    """token, cert.pem and key.pem, as the manual says."""
    need("openssl")
    script = f"mkdir -p {folder}; cd {folder}\n{example('access.md', 'openssl req')}"
    cli.call("sh", "-ec", script, env=os.environ | {"NAME": "localhost"})


def tls_daemon(fleet, *options):
    make_identity(fleet.cli)
    token = (fleet.cli.folder / "token").read_text().strip()
    files = ["--tls-cert", "cert.pem", "--tls-key", "key.pem"]
    return fleet.daemon("--no-local", *files, *options, listen="localhost:0", ca_file="cert.pem", token=token)


@pytest.fixture(scope="module")
def daemon(build, tmp_path_factory):
    yield from shared_daemon(build, tmp_path_factory)


@pytest.mark.parametrize("address", ["0.0.0.0:0", "[::]:0"])
def test_only_loopback_goes_without_a_token(cli, address):
    saying = [address, "needs a token", "TUNED_TOKEN"]
    cli.refuses("tuned", "serve", "--listen", address, saying=saying, status=2, env=NO_TOKEN)


@pytest.mark.parametrize(
    "address", ["9190", "localhost", ":9190", "localhost:70000", "http://localhost:1", "::1:0"]
)
def test_malformed_address(cli, address):
    cli.refuses("tuned", "serve", "--listen", address, saying=["HOST:PORT", address], status=2)


@pytest.mark.parametrize("host", ["localhost", "[::1]"])
def test_other_names_of_loopback(fleet, host):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        if host == "[::1]":
            pytest.skip("this machine has no IPv6")
    daemon = fleet.daemon("--no-local", listen=f"{host}:0")
    assert daemon.url == f"http://{host}:{daemon.port}"
    daemon.client("status")
    assert "warning" not in daemon.log


def test_an_open_address_without_tls_is_warned_of(fleet):
    alone = ["unshare", "--map-root-user", "--net"]
    if subprocess.run([*alone, "true"], check=False).returncode:
        pytest.skip("this user cannot make a network namespace")
    daemon = fleet.daemon("--no-local", listen="0.0.0.0:0", token="brief", wrapper=alone)
    daemon.wait_for_log("warning: without TLS")
    daemon.wait_for_log("warning: so short a token")


def test_busy_port(cli, daemon):
    address = f"127.0.0.1:{daemon.port}"
    cli.refuses("tuned", "serve", "--listen", address, saying=[address, "already in use", "--listen"])


def test_a_restart_takes_the_port_that_had_connections(fleet):
    daemon = fleet.daemon("--no-local")
    port = daemon.port
    with dial(daemon) as client:
        client.sendall(head(daemon, "GET /health"))
        assert receive(client).json()["protocol"] == 1
        descriptors = Path(f"/proc/{daemon.process.pid}/fd")
        sockets = [path.name for path in descriptors.iterdir() if str(path.readlink()).startswith("socket:")]
        assert len(sockets) >= 2
        for name in sockets:
            flags = re.search(r"flags:\s*(\d+)", (descriptors.parent / "fdinfo" / name).read_text())[1]
            assert int(flags, 8) & os.O_CLOEXEC
        daemon.restart()
    assert daemon.port == port
    assert_serves(daemon)


def test_every_route_but_health_and_the_empty_page_needs_the_token(fleet):
    daemon = fleet.daemon("--no-local", token=TOKEN)
    routes = re.findall(r"^\| `([A-Z]+) (/\S*)`", (ROOT / "docs/api.md").read_text(), re.MULTILINE)
    assert len(routes) >= 15
    for method, pattern in routes:
        path, body = re.sub("ID|N", "1", pattern), {} if method == "POST" else None
        reply = daemon.request(method, path, body, {"Authorization": None})
        if path == "/health":
            assert reply.json()["status"] == "ok"
            continue
        if path == "/":
            assert b'id="data">{"live":true,"needs_token":true}<' in reply.body
            continue
        assert_refused(reply, 401, "none was sent")
        assert reply.headers["WWW-Authenticate"] == "Bearer"
        allowed = daemon.request(method, path, body)
        assert allowed.status in (200, 400, 404, 410)
        assert b"no such route" not in allowed.body


def test_a_token_is_right_only_whole_and_is_never_repeated(fleet):
    daemon = fleet.daemon("--no-local", token=TOKEN)
    wrong = [f"Bearer {token}" for token in (WRONG_TOKEN, TOKEN[:-1], TOKEN + "0", TOKEN.upper(), "")]
    replies = [
        daemon.request("GET", "/v1/jobs", headers={"Authorization": header})
        for header in [*wrong, TOKEN, f"Basic {TOKEN}"]
    ]
    replies.append(daemon.request("GET", f"/v1/jobs?token={TOKEN}", headers={"Authorization": None}))
    assert {reply.status for reply in replies} == {401}
    replies += [
        daemon.request("GET", f"/{TOKEN}"),
        daemon.request("GET", f"/v1/database?records={TOKEN}"),
        daemon.request("POST", f"/v1/runners/{TOKEN}/leases", {}),
        daemon.request("GET", "/health", headers={"Origin": TOKEN, "Host": TOKEN}),
    ]
    assert [reply.status for reply in replies[-4:]] == [404, 400, 410, 403]
    usable = {"Authorization": f"bearer  {TOKEN}", "Host": "tuned.cluster.example"}
    assert daemon.request("GET", "/v1/jobs", headers=usable).status == 200
    assert daemon.stop() == 0
    assert "refused GET /v1/jobs from 127.0.0.1 with 401: the token is wrong" in daemon.log
    assert TOKEN[:-1] not in daemon.log + "".join(reply.body.decode() for reply in replies)


@pytest.mark.parametrize("program", [["tuned", "status"], ["tuned-runner"]], ids=" ".join)
def test_programs_with_a_missing_or_wrong_token(cli, fleet, program):
    daemon = fleet.daemon("--no-local", token=TOKEN)
    words = [*program, "--server", daemon.url]
    cli.refuses(*words, saying=["needs a token", "TUNED_TOKEN"], env=NO_TOKEN)
    said = cli.call(*words, status=1, env=NO_TOKEN | {"TUNED_TOKEN": WRONG_TOKEN}).stderr
    assert "refused the token" in said
    assert TOKEN[:-1] not in said + daemon.log
    assert daemon.runners() == []


def test_a_job_over_tls(cli, fleet, matmul):
    daemon = tls_daemon(fleet)
    assert daemon.url.startswith("https://localhost:")
    runner = fleet.runner(daemon, "--token-file", "token", token=None)
    job = daemon.submit(matmul, "--trials", 2, "--threads", 1)
    assert daemon.wait_for_end(job)["state"] == "done"
    daemon.client("pull", "-o", "pulled.db")
    assert cli.apply(matmul, "--db", "pulled.db", "--require-tuned") == {"exact"}
    assert (runner.stop(), daemon.stop()) == (0, 0)
    assert daemon.token not in daemon.log + runner.log
    assert daemon.token.encode() not in (cli.folder / "tuned.db").read_bytes()


@pytest.mark.parametrize("program", [["tuned", "status"], ["tuned-runner"]], ids=" ".join)
def test_programs_with_a_wrong_certificate(cli, fleet, program):
    daemon = tls_daemon(fleet)
    make_identity(cli, "other")
    for options in (
        ["--server", daemon.url, "--ca-file", "other/cert.pem"],
        ["--server", daemon.url],
        ["--server", f"https://127.0.0.1:{daemon.port}", "--ca-file", "cert.pem"],  # not the name in it
    ):
        cli.refuses(*program, *options, saying=["certificate"], env=daemon.environment)
    daemon.wait_for_log("the client may not trust the certificate")
    assert daemon.runners() == []


def test_bad_tls_files(cli):
    make_identity(cli)
    make_identity(cli, "other")
    cli.call("openssl", "pkey", "-in", "key.pem", "-aes128", "-passout", "pass:word", "-out", "locked.pem")
    (cli.folder / "empty.pem").touch()
    serve = ["tuned", "serve", "--listen", "127.0.0.1:0"]
    cli.refuses(*serve, "--tls-cert", "cert.pem", saying=["--tls-key"], status=2)
    cli.refuses(*serve, "--tls-key", "key.pem", saying=["--tls-cert"], status=2)
    for certificate, key, saying in [
        ("absent.pem", "key.pem", "absent.pem: cannot read it"),
        ("empty.pem", "key.pem", "empty.pem is not a certificate"),
        ("key.pem", "cert.pem", "key.pem is not a certificate"),
        ("cert.pem", "token", "token is not a usable private key"),
        ("cert.pem", "locked.pem", "passphrase"),
        ("cert.pem", "other/key.pem", "other/key.pem is not the key of the certificate cert.pem"),
    ]:
        cli.refuses(*serve, "--tls-cert", certificate, "--tls-key", key, saying=[saying])


def test_tls_files_as_windows_saves_them(cli, fleet):
    make_identity(cli)
    for name in ("cert", "key"):
        text = (cli.folder / f"{name}.pem").read_bytes()
        (cli.folder / f"{name}.txt").write_bytes(b"\xef\xbb\xbf" + text.rstrip().replace(b"\n", b"\r\n"))
    files = ["--tls-cert", "cert.txt", "--tls-key", "key.txt"]
    assert_serves(fleet.daemon("--no-local", *files, listen="localhost:0", ca_file="cert.pem"))


def processor_seconds(daemon):
    return float(re.search(rb"\nprocess_cpu_seconds_total (\S+)", daemon.request("GET", "/metrics").body)[1])


def test_clients_that_stall_in_tls(fleet):
    daemon = tls_daemon(fleet, "--idle-timeout", 1)
    address, before = ("127.0.0.1", daemon.port), processor_seconds(daemon)
    with socket.create_connection(address, HANG_SECONDS) as mute, dial(daemon) as stalled:
        assert isinstance(stalled, ssl.SSLSocket)
        mute.sendall(b"\x16\x03\x01")  # the start of a handshake
        stalled.sendall(head(daemon, "POST /v1/jobs", "Content-Length: 9") + b"{")
        assert_refused(receive(stalled), 408, "stalled")
        assert is_closed(mute)
    assert processor_seconds(daemon) - before < 0.5, "it spun while it waited"
    assert "it sent no request in time" in daemon.log


@pytest.mark.parametrize(
    ("headers", "saying"),
    [
        ({"Host": "rebound.example:9190"}, "Host"),
        ({"Host": "localhost.rebound.example"}, "Host"),
        ({"Host": "127.0.0.1.rebound.example"}, "Host"),
        ({"Host": "rebound.example@localhost"}, "Host"),
        ({"Host": "rebound.example", "Origin": "http://rebound.example"}, "Host"),
        ({"Origin": "https://site.example"}, "another origin"),
        ({"Origin": "null"}, "another origin"),
        ({"Host": "localhost:9190", "Origin": "http://localhost:919"}, "another origin"),
        ({"Sec-Fetch-Site": "cross-site"}, "another origin"),
        ({"Sec-Fetch-Site": "same-site"}, "another origin"),
    ],
)
def test_pages_of_other_sites(daemon, headers, saying):
    submission = SUBMISSION | {"device": "forged"}
    assert_refused(daemon.request("POST", "/v1/jobs", submission, headers), 403, saying)
    assert_refused(daemon.request("GET", "/v1/database", None, headers), 403, saying)
    preflight = daemon.request("OPTIONS", "/v1/jobs", None, headers)
    assert preflight.status == 403
    assert "Access-Control-Allow-Origin" not in preflight.headers
    assert "forged" not in [job["device"] for job in daemon.get("/v1/jobs")["jobs"]]


@pytest.mark.parametrize(
    "kind", [None, "text/plain", "text/plain; application/json", "application/x-www-form-urlencoded"]
)
def test_forms(daemon, kind):
    assert_refused(daemon.request("POST", "/v1/jobs", SUBMISSION, {"Content-Type": kind}), 415, "JSON")


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "localhost:8000", "Origin": "http://localhost:8000", "Sec-Fetch-Site": "same-origin"},
        {"Host": "[::1]:8000", "Sec-Fetch-Site": "none"},
        {"Host": "LOCALHOST", "Content-Type": "Application/JSON ; charset=utf-8"},
    ],
)
def test_own_pages(daemon, headers):
    assert daemon.request("POST", "/v1/jobs", SUBMISSION, headers).json()["state"] == "waiting"


def test_a_submission_names_no_file(daemon):
    """A daemon that opened the pipe would hang."""
    folder = daemon.cli.folder
    os.mkfifo(folder / "pipe.json")
    shutil.copy(ROOT / "configs/targets/llvm-avx2.json", folder / "target.json")
    for path in ("pipe.json", str(folder / "pipe.json"), str(folder / "target.json")):
        assert_refused(daemon.request("POST", "/v1/jobs", SUBMISSION | {"target": path}), 400, "target")
        assert_refused(daemon.request("POST", "/v1/jobs", SUBMISSION | {"search": path}), 400, "search")
        assert daemon.post("/v1/jobs", SUBMISSION | {"model": path})["tasks"][0]["name"] == "twice"


@pytest.mark.parametrize("name", ["tuned", "tuned-runner"])
def test_systemd_unit(cli, fleet, name):
    need("systemd-analyze")
    unit = (ROOT / f"deploy/systemd/tensor-{name}.service").read_text()
    unit = re.sub("(?m)^ExecStart=(tensor-)?", f"ExecStart={cli.build}/", unit)
    (cli.folder / f"{name}.service").write_text(unit)
    assert name not in cli.call("systemd-analyze", "verify", f"./{name}.service").stderr
    (cli.folder / "tensor-tuned").mkdir()
    (cli.folder / "token").write_text(TOKEN + "\n")
    command = re.search(r"^ExecStart=(.*) \$OPTIONS$", unit, re.MULTILINE)[1]
    words = shlex.split(re.sub("%[Sd]", ".", command))[1:]
    if name == "tuned":
        daemon = fleet.daemon("--no-local", command=words)
        assert daemon.request("GET", "/v1/jobs").status == 401
        daemon.token = TOKEN
        assert_serves(daemon)
        assert daemon.stop() == 0
    else:
        daemon = fleet.daemon("--no-local", token=TOKEN)
        runner = fleet.start(name, *words, "--server", daemon.url)
        runner.wait_until(daemon.runners)
        assert runner.stop() == 0
