"""Stand-ins for a server that is down or misbehaves."""

import contextlib
import http.server
import socket
import threading
import time


@contextlib.contextmanager
def refusing(port=0):
    """The URL of a port that refuses connections, held so that nothing else can listen on it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", port))
        yield f"http://127.0.0.1:{holder.getsockname()[1]}"


class Scripted(http.server.HTTPServer):
    """Gives each (status, headers, body) in turn, and then the last again. None hangs up."""

    def __init__(self, *replies):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies, self.bodies, self.times = replies, [], []
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        script = self.server
        reply = script.replies[min(len(script.bodies), len(script.replies) - 1)]
        script.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
        script.times.append(time.monotonic())
        if reply:
            status, headers, body = reply
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_PUT = do_DELETE = do_POST

    def log_message(self, *_):
        pass
