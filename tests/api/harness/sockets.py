"""HTTP/1.1 on a bare socket, for what a well-behaved client library will not do."""

import http.client
import socket

import requests


def connect(server, timeout=60):
    return socket.create_connection(("127.0.0.1", server.port), timeout)


def head(path, headers, method="POST"):
    lines = [f"{name}: {value}" for name, value in ({"Host": "localhost"} | headers).items()]
    return "\r\n".join([f"{method} {path} HTTP/1.1", *lines, "", ""]).encode()


def start_post(server, path, body, headers=None):
    """Sends `body` and returns the socket. A longer Content-Length leaves the upload stalled."""
    peer = connect(server)
    peer.sendall(head(path, {"Content-Length": len(body)} | (headers or {})) + body)
    return peer


def as_reply(raw):
    """An `http.client` response, read to its end, in the type that the other checks take."""
    reply = requests.Response()
    reply.status_code = raw.status
    reply.headers.update(raw.getheaders())
    reply._content = raw.read()
    return reply


def read_reply(peer):
    with http.client.HTTPResponse(peer) as raw:
        raw.begin()
        return as_reply(raw)


def read_until_closed(peer):
    received = bytearray()
    try:
        while block := peer.recv(1 << 20):
            received += block
    except ConnectionResetError:
        pass
    return bytes(received)
