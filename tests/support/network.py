"""What the tests of network share."""

import contextlib
import functools
import http.server
import threading


@contextlib.contextmanager
def serving(folder, failures):
    """Its first `failures` answers are 503."""

    class Flaky(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            server.asked += 1
            self.send_error(503) if server.asked <= failures else super().do_GET()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Flaky, directory=folder)) as server:
        server.asked, server.url = 0, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
