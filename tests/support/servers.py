"""Small servers on loopback: a folder, a proxy, an OpenAI-like model, and a stand-in for the Hugging Face hub."""

import base64
import contextlib
import functools
import hashlib
import json
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import trustme


class _Server(ThreadingHTTPServer):
    request_queue_size = 128  # uv connects many times at once, and a dropped connection costs it a second


@contextlib.contextmanager
def serving(handler, tls=None, **state):
    with _Server(("127.0.0.1", 0), handler) as server:
        scheme = "http"
        if tls:
            scheme = "https"
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        vars(server).update(state, url=f"{scheme}://127.0.0.1:{server.server_port}", requests=[])
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


def certified(authority_file, host="127.0.0.1"):
    """A server's TLS context, signed by a new authority whose certificate goes into the file."""
    authority = trustme.CA()
    authority_file.parent.mkdir(parents=True, exist_ok=True)
    authority.cert_pem.write_to_path(authority_file)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(host).configure_cert(context)
    return context


class Quiet(BaseHTTPRequestHandler):
    def log_message(self, *_):
        self.server.requests.append(self.path)

    def body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def answer(self, content, status=200, **headers):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), "Content-Type": "application/json", **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)


class Folder(Quiet, SimpleHTTPRequestHandler):
    """`server.faults` maps the end of a path to what its next GETs meet: a status, or "cut" half way."""

    def end_headers(self):
        self.send_header("Cache-Control", "no-store")  # tests add releases as they go
        super().end_headers()

    def next_fault(self):
        for ending, faults in self.server.faults.items():
            if faults and self.command == "GET" and self.path.endswith(ending):
                return faults.pop(0)
        return None

    def send_head(self):
        server = self.server
        server.headers.append(self.headers)
        if server.login:
            expected = "Basic " + base64.b64encode(server.login.encode()).decode()
            if self.headers.get("Authorization") != expected:
                return self.answer({}, 401)
        fault = self.next_fault()
        if isinstance(fault, int):
            return self.answer({}, fault)
        file = Path(self.translate_path(self.path))
        if fault == "cut":
            data = file.read_bytes()
            return self.answer(data[: len(data) // 2], **{"Content-Length": len(data)})
        if server.serves_ranges and "Range" in self.headers:
            data = file.read_bytes()
            start = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
            return self.answer(data[start:], 206, **{"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"})
        return super().send_head()


def serving_folder(folder, login=None, tls=None):
    handler = functools.partial(Folder, directory=folder)
    return serving(handler, tls, login=login, faults={}, headers=[], serves_ranges=False)


class Proxy(Folder):
    """An HTTPS proxy that passes nothing on: it answers from its folder, whichever host is asked for."""

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        with self.server.inner_tls.wrap_socket(self.connection, server_side=True) as connection:
            Folder(connection, self.client_address, self.server, directory=self.directory)


def serving_as_proxy(folder, tls):
    handler = functools.partial(Proxy, directory=folder)
    return serving(handler, inner_tls=tls, login=None, faults={}, headers=[], serves_ranges=False)


class Model(Quiet):
    """Says `server.text`. `server.refusals` maps a path to the status and message that it gets instead."""

    def do_GET(self):
        if self.path in self.server.refusals:
            return self.answer(*self.server.refusals[self.path][::-1])
        return self.answer({"data": [{"id": self.server.model, "max_model_len": 512}]})

    def do_POST(self):
        request = json.loads(self.body())
        if self.path in self.server.refusals:
            return self.answer(*self.server.refusals[self.path][::-1])
        if not request.get("stream"):
            return self.answer({"choices": [{"text": self.server.text, "message": {"content": self.server.text}}]})
        if self.server.refuses_streams:
            return self.answer({}, 401)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        count = request.get("max_completion_tokens") or request["max_tokens"]
        for event in [{"choices": [{"delta": {"content": " a"}}]}] * count + [{"usage": {"completion_tokens": count}}]:
            time.sleep(0.005)
            self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())
        return self.wfile.write(b"data: [DONE]\n\n")


def serving_model(text="Paris.", model="toy", refusals=None):
    return serving(Model, text=text, model=model, refusals=refusals or {}, refuses_streams=False)


class Hub(Quiet):
    """The routes that huggingface_hub calls for a commit. Wheels go through LFS, as on the real hub."""

    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        if "/tree/" in path:
            files = self.server.files.items()
            return self.answer([{"type": "file", "path": name, "size": len(data), "oid": "0"} for name, data in files])
        if path.startswith("/api/models/"):
            return self.answer({"id": "team/model", "private": self.server.is_private})
        data = self.server.files.get(path.partition("/resolve/main/")[2])
        if data is None:
            return self.answer({}, 404)
        return self.answer(data, ETag=hashlib.sha256(data).hexdigest(), **{"X-Repo-Commit": "0" * 40})

    do_HEAD = do_GET

    def do_PUT(self):
        self.server.blobs[self.path.rpartition("/")[2]] = self.body()
        self.answer({})

    def do_POST(self):
        body, server = self.body(), self.server
        if "/preupload/" in self.path:
            paths = [file["path"] for file in json.loads(body)["files"]]
            modes = [
                {"path": p, "uploadMode": "lfs" if p.endswith(".whl") else "regular", "shouldIgnore": False}
                for p in paths
            ]
            return self.answer({"files": modes})
        if self.path.endswith("/objects/batch"):
            objects = json.loads(body)["objects"]
            return self.answer(
                {"objects": [{**o, "actions": {"upload": {"href": f"{server.url}/lfs/{o['oid']}"}}} for o in objects]}
            )
        if self.path.endswith("/repos/create") and not server.files:
            request = json.loads(body)
            server.is_private = bool(request.get("private")) or request.get("visibility") == "private"
        if "/commit/" not in self.path:
            return self.answer({"url": f"{server.url}/team/model", "errors": [], "warnings": []})
        if server.is_broken:
            return self.answer({"error": "the hub is out of order"}, 400)
        for line in map(json.loads, body.splitlines()):
            kind, value = line["key"], line["value"]
            if kind == "deletedFile":
                del server.files[value["path"]]
            elif kind != "header":
                server.files[value["path"]] = (
                    server.blobs[value["oid"]] if kind == "lfsFile" else base64.b64decode(value["content"])
                )
        server.commits.append(body)
        return self.answer({"commitUrl": f"{server.url}/team/model/commit/{'0' * 40}", "commitOid": "0" * 40})


def serving_hub(files):
    return serving(Hub, files=files, blobs={}, commits=[], is_broken=False, is_private=False)
