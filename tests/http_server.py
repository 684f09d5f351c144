"""A small HTTP server on loopback, to stand for a token endpoint or a schema registry."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer
from typing import NamedTuple

from tools.process import LOOPBACK, free_ports


class Request(NamedTuple):
    path: str
    login: str | None
    form: str


class _Server(TCPServer):
    allow_reuse_address = True


class HttpServer:
    """`answer(request)` gives a status, a body and perhaps headers. `certificates` is a folder of them."""

    def __init__(self, answer, certificates=None):
        self.answer, self.requests, self._certificates, self._server = answer, [], certificates, None
        (self._port,) = free_ports(1)
        self.url = f"{'https' if certificates else 'http'}://{LOOPBACK}:{self._port}"

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        owner = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                form = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
                owner.requests.append(request := Request(self.path, self.headers["Authorization"], form))
                status, body, *headers = owner.answer(request)
                self.send_response(status)
                for header in headers:
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = _Server((LOOPBACK, self._port), Handler)
        if folder := self._certificates:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(folder / "broker.crt", folder / "broker.key")
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def stop(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()
        self._server = None
