"""debuginfod, against elfutils' server and against servers that misbehave; and split DWARF."""

import contextlib
import http.server
import json
import os
import shutil
import socket
import ssl
import subprocess
import threading
import time
import urllib.request
from pathlib import Path

import duckdb
import pytest

ROOT = Path(__file__).resolve().parents[2]
GCC = ["aarch64-linux-gnu-gcc"]
CLANG = ["clang-22", "--target=aarch64-linux-gnu", "-fuse-ld=lld"]
FLAGS = ["-O1", "-nostdlib", "-static", "-Wl,--build-id"]
SOURCE = """\
volatile int sink;
static inline __attribute__((always_inline)) void inner(int i) { sink = i; }
static inline __attribute__((always_inline)) void outer(int i) { inner(i); sink++; }
void _start(void) {
    for (int i = 0; i < 100; i++) outer(i);
    __asm__ volatile("mov x0, #0; mov x8, #93; svc #0");
}
"""
# Line 2, as the source has it: `inner` is called on line 3, and `outer` on line 5.
INLINED = [([("inner", 3), ("outer", 5)],)]


def tool(*command, cwd=None):
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}, which .ci/install installs")
    subprocess.run(command, cwd=cwd, check=True, capture_output=True)


def record(folder, compiler, *flags):
    """Leaves `build/program` and `perf.data`. The folder in which it was built is gone."""
    (build := folder / "first-build").mkdir()
    (build / "program.c").write_text(SOURCE)
    tool(*compiler, "-O1", *flags, "-c", "program.c", cwd=build)
    tool(*compiler, *FLAGS, "program.o", "-o", "program", cwd=build)
    tool(ROOT / "scripts/record", build / "program", "-o", folder / "perf.data")
    return build.rename(folder / "build")


def query(dataset, sql):
    with duckdb.connect() as db:
        for table in ("gaps", "lines"):
            db.execute(f"CREATE VIEW {table} AS FROM '{dataset}/{table}/*.parquet'")
        return db.execute(sql).fetchall()


def inlined(dataset):
    calls = "[(call.symbol, call.line) for call in inlined]"
    return query(dataset, f"SELECT DISTINCT {calls} FROM lines WHERE line = 2")


@pytest.mark.parametrize(
    ("compiler", "version", "packer"),
    [(GCC, 4, "aarch64-linux-gnu-dwp"), (GCC, 5, "llvm-dwp-22"), (CLANG, 5, "llvm-dwp-22")],
    ids=["gcc-4", "gcc-5", "clang-5"],
)
def test_split_dwarf_gives_inlined_calls(compiler, version, packer, run, tmp_path):
    build = record(tmp_path, compiler, f"-gdwarf-{version}", "-gsplit-dwarf")

    def calls(*options):
        run(
            "convert", tmp_path / "perf.data", "--binaries", build, "-o", tmp_path / "out", *options
        )
        return inlined(tmp_path / "out")

    # A second conversion notices the file that has turned up.
    dwo = (build / "program.dwo").rename(tmp_path / "program.dwo")
    assert calls() == [([],)]
    dwo = dwo.rename(build / "program.dwo")
    assert calls() == INLINED
    (build / "objects").mkdir()
    dwo = dwo.rename(build / "objects/program.dwo")
    assert calls("--force") == INLINED
    tool(packer, dwo, "-o", build / "program.dwp")
    dwo.unlink()
    assert calls("--force") == INLINED

    # The split unit of another build must not be used.
    (build / "program.dwp").unlink()
    (build / "program.c").write_text(SOURCE.replace("inner", "other"))
    tool(*compiler, "-O1", f"-gdwarf-{version}", "-gsplit-dwarf", "-c", "program.c", cwd=build)
    assert calls("--force") == [([],)]


def test_a_debug_file_gives_lines_to_a_program_that_was_moved_since(convert, tmp_path):
    same_build = "-Wl,--build-id=0x" + "ab" * 20
    (build := tmp_path / "build").mkdir()
    (build / "program.c").write_text(SOURCE)
    tool(*GCC, *FLAGS, same_build, "-g", "program.c", "-o", "original", cwd=build)
    tool("aarch64-linux-gnu-objcopy", "--only-keep-debug", "original", cwd=build)
    moved = "-Wl,-Ttext-segment=0x3000000"
    tool(*GCC, *FLAGS, same_build, "-s", moved, "program.c", "-o", "program", cwd=build)
    tool(ROOT / "scripts/record", build / "program", "-o", tmp_path / "perf.data")
    dataset = convert(tmp_path / "perf.data", "--binaries", build)
    assert inlined(dataset) == INLINED
    line = query(
        dataset, "SELECT DISTINCT symbol, executions FROM lines WHERE line = 2 AND executions > 1"
    )
    assert line == [("_start", 100)]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """A folder whose `build` has a stripped program and its debug file."""
    folder = tmp_path_factory.mktemp("released")
    build = record(folder, GCC, "-g")
    tool("aarch64-linux-gnu-objcopy", "--only-keep-debug", "program", "symbols", cwd=build)
    tool("aarch64-linux-gnu-strip", "program", cwd=build)
    return folder


@pytest.fixture
def ask(run, released, tmp_path):
    """Runs a command on the recording, with these servers and an empty cache."""

    def ask(urls, command, *args, **variables):
        variables |= {"DEBUGINFOD_URLS": urls, "DEBUGINFOD_CACHE_PATH": str(tmp_path / "cache")}
        environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), **variables}
        return run(command, released / "perf.data", *args, env=environment)

    return ask


@contextlib.contextmanager
def refusing():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"


@contextlib.contextmanager
def elfutils(folder):
    if not shutil.which("debuginfod"):
        pytest.skip("needs debuginfod, which .ci/install installs")
    with refusing() as url:
        port = url.rsplit(":", 1)[1]
    command = ["debuginfod", "-F", "-d", ":memory:", "-p", port, folder]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(600):
                with contextlib.suppress(OSError):
                    metrics = direct.open(f"{url}/metrics").read().decode()
                    done = [
                        'thread_work_total{role="traverse"} 1',
                        'thread_work_pending{role="scan"} 0',
                        'thread_busy{role="scan"} 0',
                    ]
                    if all(line in metrics for line in done):
                        break
                time.sleep(0.05)
            yield url
        finally:
            server.kill()


@contextlib.contextmanager
def mock(answer, tls=None):
    """Gives its URL and the paths asked for. `answer` gets the handler, and an event set at the end."""
    asked, ended = [], threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            with contextlib.suppress(OSError):
                answer(self, ended)

        def begin(self, length):
            self.send_response(200)
            self.send_header("Content-Length", str(length))
            self.end_headers()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}", asked
        finally:
            ended.set()
            server.shutdown()


def cached(tmp_path):
    return sorted(file.name for file in tmp_path.glob("cache/*/*"))


def test_a_program_and_its_debug_file_come_through_the_standard_cache(ask, released, tmp_path):
    with refusing() as down, elfutils(released / "build") as url:
        done = ask(f"{down} {url}/", "convert", "-o", tmp_path / "out")
    assert "Connection refused" in done.stderr
    assert query(tmp_path / "out", "FROM gaps") == []
    assert inlined(tmp_path / "out") == INLINED
    assert cached(tmp_path) == ["debuginfo", "executable"]

    # With no server left, both we and elfutils' client find them in the cache.
    with refusing() as down:
        binaries = json.loads(ask(down, "info", "--json").stdout)["binaries"]
        (program,) = (binary for binary in binaries if binary["dso"].endswith("/program"))
        assert [program[fact] for fact in ("verified", "symbols", "lines")] == [True] * 3
        variables = {"DEBUGINFOD_URLS": down, "DEBUGINFOD_CACHE_PATH": tmp_path / "cache"}
        command = [shutil.which("debuginfod-find"), "executable", program["build_id"]]
        assert subprocess.check_output(command, env=variables, text=True).strip() == program["path"]


def test_a_miss_is_remembered(ask):
    with mock(lambda request, _: request.send_error(404)) as (url, asked):
        for _ in range(2):
            assert "debuginfod does not have it" in ask(url, "info").stdout
    assert len(asked) == 1


def test_https_needs_a_certificate_that_the_system_trusts(ask, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    tool("openssl", *request.split(), *extensions.split(), "-keyout", key, "-out", certificate)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with mock(lambda request, _: request.send_error(404), tls) as (url, asked):
        assert "certificate" in ask(url, "info").stderr
        assert asked == []
        assert ask(url, "info", SSL_CERT_FILE=certificate).stderr == ""
        assert len(asked) == 1


def silent(_, ended):
    ended.wait()


def dripping(request, ended):
    request.begin(1 << 20)
    while not ended.wait(0.05):
        request.wfile.write(b"x")


def cut_short(request, _):
    request.begin(1 << 20)
    request.wfile.write(b"\x7fELF")


def another_build(request, _):
    program = (ROOT / "examples/demo/symfs/usr/local/bin/demo").read_bytes()
    request.begin(len(program))
    request.wfile.write(program)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (silent, "too slow"),
        (dripping, "too slow"),
        (cut_short, "failed"),
        (another_build, "not an ELF file with that build ID"),
        (lambda request, _: request.send_error(503), "503"),
    ],
)
def test_a_failing_server_gives_a_gap_and_leaves_nothing_in_the_cache(answer, cause, ask, tmp_path):
    with mock(answer) as (url, asked):
        url = url.replace("//", "//user:secret@")
        patience = "1" if cause == "too slow" else "60"
        done = ask(url, "convert", "-o", tmp_path / "out", DEBUGINFOD_TIMEOUT=patience)
    ((detail,),) = query(tmp_path / "out", "SELECT DISTINCT detail FROM gaps")
    assert cause in detail and cause in done.stderr
    assert "secret" not in detail + done.stderr
    assert len(asked) == 1
    assert cached(tmp_path) == []
