"""A stand-in for GitHub's REST API on loopback."""

import http.server
import json
import threading
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Reply:
    status: int
    body: object = None
    headers: dict = field(default_factory=dict)


@dataclass
class Seen:
    method: str
    path: str
    query: dict
    headers: object
    body: object


class GitHub(http.server.ThreadingHTTPServer):
    """`routes` maps "METHOD /path" to a reply, to replies that are used in turn, or to a function of the request."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.routes = {}
        self.seen = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def paged(self, items, key=None):
        def answer(request):
            size, page = int(request.query.get("per_page", 30)), int(request.query.get("page", 1))
            part = items[(page - 1) * size : page * size]
            following = f'<{self.url}{request.path}?per_page={size}&page={page + 1}>; rel="next"'
            body = {"total_count": len(items), key: part} if key else part
            return Reply(200, body, {"Link": following} if page * size < len(items) else {})

        return answer

    def sent(self, method):
        return [request for request in self.seen if request.method == method]


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        url, data = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Seen(self.command, url.path, dict(parse_qsl(url.query)), self.headers, data and json.loads(data))
        self.server.seen.append(request)
        reply = self.server.routes.get(f"{self.command} {url.path}", Reply(404, {"message": "Not Found"}))
        reply = reply.pop(0) if isinstance(reply, list) else reply(request) if callable(reply) else reply
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode() * (reply.status != 204)
        self.send_response(reply.status)
        for name, value in {"Content-Length": len(body), **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_PATCH = do_GET

    def log_message(self, *_):
        pass
