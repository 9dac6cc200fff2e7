"""Odd keys, slow links and hung servers, against a small S3 server of the test's own."""

import json
import os
import re
import signal
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote
from xml.sax.saxutils import escape

import pytest
from conftest import required_path

DEMO = Path(__file__).parents[2] / "examples/demo"
RECORDING = (DEMO / "perf.data").read_bytes()


class Handler(BaseHTTPRequestHandler):
    """Keeps any key as it is, which servers that store objects as files cannot."""

    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        headers |= {"Content-Length": len(body), "ETag": f'"{hash(body)}"'}
        headers["Last-Modified"] = "Sat, 01 Mar 2025 12:00:00 GMT"
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def key(self):
        return unquote(self.path.partition("?")[0]).removeprefix("/bucket").removeprefix("/")

    def do_GET(self):
        self.server.before(self)
        query = dict(parse_qsl(self.path.partition("?")[2]))
        content = self.server.objects.get(self.key())
        if "list-type" in query:
            self.answer(200, self.listing(query).encode())
        elif content is None:
            self.answer(404)
        elif "Range" in self.headers:
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            span = {"Content-Range": f"bytes {first}-{last}/{len(content)}"}
            self.answer(206, content[first : last + 1], **span)
        else:
            self.answer(200, content)

    do_HEAD = do_GET

    def do_PUT(self):
        content = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.before(self)
        self.server.objects[self.key()] = content
        self.answer(200)

    def do_POST(self):
        """Deletes the objects that the request lists."""
        request = self.rfile.read(int(self.headers["Content-Length"])).decode()
        keys = re.findall("<Key>(.*?)</Key>", request)
        for key in keys:
            self.server.objects.pop(key, None)
        deleted = "".join(f"<Deleted><Key>{key}</Key></Deleted>" for key in keys)
        self.answer(200, f"<DeleteResult>{deleted}</DeleteResult>".encode())

    def listing(self, query):
        after = (
            query.get("start-after") or bytes.fromhex(query.get("continuation-token", "")).decode()
        )
        objects = dict(self.server.objects)
        keys = sorted(key for key in objects if key.startswith(query["prefix"]) and key > after)
        page = keys[: int(query["max-keys"])]
        items = [
            f"<Contents><Key>{escape(key)}</Key><Size>{len(objects[key])}</Size>"
            "<LastModified>2025-03-01T12:00:00Z</LastModified></Contents>"
            for key in page
        ]
        if page != keys:
            items.append(
                f"<NextContinuationToken>{page[-1].encode().hex()}</NextContinuationToken>"
            )
        return f"<ListBucketResult>{''.join(items)}</ListBucketResult>"


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.objects, server.before = {}, lambda request: None
        server.environment = {
            name: value for name, value in os.environ.items() if not name.startswith("AWS_")
        } | {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
            "AWS_ACCESS_KEY_ID": "test-key",
            "AWS_SECRET_ACCESS_KEY": "test-secret",
            "AWS_REGION": "us-east-1",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_an_odd_key_fails_alone_and_folder_markers_are_passed_over(server, run, tmp_path):
    markers = ["in/", "in/run.data/", "in/odd//"]
    server.objects = dict.fromkeys(markers, b"") | {f"in/notes/{n}": b"" for n in range(30)}
    keys = ["in/a", "in/b//perf.data", "in/c\td", "in/run.data/e"]
    server.objects |= {key: RECORDING + bytes([number]) for number, key in enumerate(keys)}
    arguments = ("convert", "s3://bucket/in", "-o", tmp_path, "--json")
    done = run(*arguments, env=server.environment, check=False)
    inputs = json.loads(done.stdout)["inputs"]
    assert [one["path"] for one in inputs] == [f"s3://bucket/{key}" for key in keys]
    assert [one["outcome"] for one in inputs] == ["converted", "failed", "failed", "converted"]
    assert "plainer key" in inputs[1]["error"]
    dates = {row["recorded_at"] for row in json.loads(run("list", tmp_path, "--json").stdout)}
    assert dates == {"2025-03-01T12:00:00Z"}


def test_an_upload_may_take_longer_than_the_librarys_limit_of_30_seconds(server, run):
    server.before = lambda request: time.sleep(
        32 if request.command == "PUT" and "/branches/" in request.path else 0
    )
    run("convert", DEMO / "perf.data", "-o", "s3://bucket/out", env=server.environment)
    assert sum(key.endswith(".parquet") for key in server.objects) == 16


@pytest.mark.parametrize("hangs_at", ["_format_version", "perf.data", "/branches/r"])
def test_a_signal_ends_the_wait_for_a_hung_server(server, hangs_at):
    hung, released = threading.Event(), threading.Event()

    def hang(request):
        if hangs_at in request.path:
            hung.set()
            released.wait()

    server.objects, server.before = {"perf.data": RECORDING}, hang
    arguments = ["convert", "s3://bucket/perf.data", "-o", "s3://bucket/out"]
    command = [required_path("ETM2PARQUET_BIN"), *arguments]
    with subprocess.Popen(command, env=server.environment, stderr=subprocess.PIPE) as process:
        try:
            assert hung.wait(60)
            process.terminate()
            # Without the signal it would wait for 60 s.
            assert process.wait(30) == -signal.SIGTERM
        finally:
            process.kill()
            released.set()
    assert not any("/recordings/" in key for key in server.objects)
