"""Stand-ins for a daemon: a relay that notes what the real one acknowledges and can misbehave, and a mock."""

import http.client
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from json import loads

from programs import HANG_SECONDS


class LocalServer(ThreadingHTTPServer):
    """Serves on a free loopback port, from the moment that it is made."""

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError, http.client.HTTPException):  # either side has gone, so the other is cut off
            super().handle()

    def answer(self):
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length) if length else None
        status, content_type, content = self.server.answer(self.command, self.path, body)
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_DELETE = answer

    def log_message(self, *_):
        pass


class Relay(LocalServer):
    """`watch` is called with the relay before and after each message about a lease of trials is passed on."""

    def __init__(self, daemon, watch=lambda relay: None, copies=1):
        self.daemon, self.watch, self.copies = daemon, watch, copies
        self.is_up = threading.Event()  # while it is clear, messages hang in both directions
        self.is_up.set()
        self.trial_leases, self.acknowledged, self.joins = set(), {}, 0
        super().__init__(Handler)

    def pause(self, lease):
        if lease in self.trial_leases:
            self.watch(self)
        self.is_up.wait(HANG_SECONDS)

    def answer(self, method, path, body):
        lease, _, verb = path.rpartition("/")
        self.pause(lease)
        for _ in range(self.copies if verb == "results" else 1):
            reply = self.daemon.request(method, path, body)
            if reply.status == 200 and verb == "results" and lease in self.trial_leases:
                self.acknowledged[lease, loads(body)["trial"]] = loads(body)
        if reply.status == 200 and verb == "leases" and not reply.json()["calibration"]:
            self.trial_leases.add(f"{path}/{reply.json()['lease']}")
        self.joins += verb == "runners" and reply.status < 300
        self.pause(lease)
        return reply.status, reply.headers.get("Content-Type", "application/json"), reply.body

    def close(self):
        self.is_up.set()
        super().close()


class Canned(LocalServer):
    """Gives its replies in turn, and then the last one again and again. One that is callable is called."""

    def __init__(self, *replies):
        self.replies, self.bodies = list(replies), []
        super().__init__(Handler)

    def answer(self, _method, _path, body):
        self.bodies.append(body)
        reply = self.replies.pop(0) if self.replies[1:] else self.replies[0]
        reply = reply() if callable(reply) else reply
        if isinstance(reply, bytes):
            return 200, "application/octet-stream", reply
        return 200, "application/json", json.dumps(reply).encode()
