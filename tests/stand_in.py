"""A scriptable HTTP server on loopback.

with StandIn() as api:
    api.route("/me", {"ok": True})                          # JSON, every time
    api.route("/logs", Reply(status=503), DROP, [1, 2])     # in turn; the last repeats
    api.route("POST /users/{id}", lambda request: Reply({"id": request.params["id"]}, 201))
    ...  # call api.url, then look at api.requests or api.seen("/logs")
"""

import json
import re
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_network
from urllib.parse import parse_qsl, unquote

LOOPBACK = [ip_network("127.0.0.0/8")]


@dataclass
class Request:
    method: str
    target: str  # path and query, as sent
    headers: Message
    body: bytes
    params: dict = field(default_factory=dict)  # the {parts} of the route

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def query(self):
        return dict(parse_qsl(self.target.partition("?")[2], keep_blank_values=True))

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode()))

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Reply:
    body: object = b""  # bytes as they are, anything else as JSON
    status: int = 200
    headers: dict | list = field(default_factory=dict)  # a list of pairs can repeat a name
    cut: int | None = None  # hang up after this many bytes of the body
    stall: int | None = None  # fall silent after this many bytes of the body
    drip: float | None = None  # seconds between bytes, those of the headers too
    length: bool = True  # False: no Content-Length, so the body ends with the connection


DROP = object()  # hang up without answering


class StandIn:
    def __init__(self, tls=None):
        self.requests = []
        self.stopping = threading.Event()
        self._routes = {}
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.stand_in, self._server.open = self, set()
        self._server.faults = []
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    def route(self, pattern, *answers):
        """Each answer is a Reply, DROP, a body, or a function from the Request to one of those."""
        method, _, path = pattern.rpartition(" ")
        path = re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>[^/]+)", re.escape(path))
        with self._lock:
            self._routes[method, path] = list(answers)

    def seen(self, path):
        return [request for request in self.requests if request.path == path]

    def answer(self, request):
        with self._lock:
            self.requests.append(request)
            for (method, path), answers in self._routes.items():
                if method in ("", request.method) and (match := re.fullmatch(path, request.path)):
                    request.params = {k: unquote(v) for k, v in match.groupdict().items()}
                    answer = answers.pop(0) if len(answers) > 1 else answers[0]
                    break
            else:
                answer = Reply({"error": f"no route for {request.path}"}, 404)
        return answer(request) if callable(answer) else answer

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.stopping.set()
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self._server.open):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        if self._server.faults:  # a handler's failed assertion must fail the test
            raise self._server.faults[0]


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.open.add(self.connection)
        with suppress(OSError):  # clients hang up, and tests kill them
            super().handle()
        self.server.open.discard(self.connection)

    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            reply = self.server.stand_in.answer(
                Request(self.command, self.path, self.headers, body)
            )
        except Exception as fault:
            self.server.faults.append(fault)
            reply = DROP
        if reply is DROP:
            self.close_connection = True
        else:
            self.send(reply if isinstance(reply, Reply) else Reply(reply))

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond  # noqa: N815

    def send(self, reply):
        stopping = self.server.stand_in.stopping
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        headers = list(reply.headers.items() if isinstance(reply.headers, dict) else reply.headers)
        if not any(name.lower() == "content-type" for name, _ in headers):
            headers.append(("Content-Type", "application/json"))
        headers.append(("Content-Length", len(body)) if reply.length else ("Connection", "close"))
        lines = [f"HTTP/1.1 {reply.status} Status", *(f"{k}: {v}" for k, v in headers), "", ""]
        end = reply.cut if reply.stall is None else reply.stall
        data = "\r\n".join(lines).encode("latin-1") + body[:end]
        if reply.drip is None:
            self.wfile.write(data)
        else:
            for at in range(len(data)):
                self.wfile.write(data[at : at + 1])
                stopping.wait(reply.drip)
        if reply.stall is not None:
            stopping.wait()
        self.close_connection = end is not None or not reply.length

    def log_message(self, *args):
        pass
