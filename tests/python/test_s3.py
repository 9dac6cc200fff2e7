"""s3:// inputs and datasets, against SeaweedFS on loopback. Needs `weed` and the feature s3."""

import gzip
import json
import os
import shutil
import socket
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from pyarrow import fs

DEMO = Path(__file__).parents[2] / "examples/demo"
SYMFS = ("--symfs", DEMO / "symfs")
KEY, SECRET, REGION = "test-key", "test-secret", "us-east-1"


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for one in sockets:
            one.bind(("127.0.0.1", 0))
        return [one.getsockname()[1] for one in sockets]


def connect(endpoint):
    return fs.S3FileSystem(
        access_key=KEY,
        secret_key=SECRET,
        region=REGION,
        endpoint_override=endpoint,
        allow_bucket_creation=True,
    )


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weed")
    identity = {
        "name": "test",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    services = ("s3", "master", "volume", "filer")
    names = [f"{service}.port{kind}" for service in services for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [
        *("weed", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=256"),
        *("-volume.max=100", "-volume.minFreeSpace=0", "-filer.localSocket=filer.sock"),
        *("-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    url = f"http://127.0.0.1:{ports['s3.port']}"
    log = folder / "log"
    with pytest.MonkeyPatch.context() as patch, log.open("w") as output:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        # With these, no client looks for an instance's metadata or goes through a proxy.
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("NO_PROXY", "127.0.0.1")
        patch.setenv("no_proxy", "127.0.0.1")
        server = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
        patch.setenv("AWS_ENDPOINT_URL", url)
        patch.setenv("AWS_ACCESS_KEY_ID", KEY)
        patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        patch.setenv("AWS_REGION", REGION)
        try:
            deadline = time.monotonic() + 180
            while True:
                try:
                    connect(url).create_dir("traces")
                    Folder(connect(url), "traces").write("ready", b"ready")
                    break
                except OSError:
                    assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                    time.sleep(0.5)
            yield url
        finally:
            server.kill()
            server.wait()


class Folder:
    """A prefix in the bucket, seen through pyarrow's own S3 client."""

    def __init__(self, store, path):
        self.store, self.path, self.url = store, path, f"s3://{path}"

    def write(self, name, content):
        with self.store.open_output_stream(f"{self.path}/{name}", compression=None) as stream:
            stream.write(content)

    def write_all(self, name, folder):
        for path in folder.rglob("*"):
            if path.is_file():
                self.write(f"{name}/{path.relative_to(folder)}", path.read_bytes())

    def tables(self, name):
        root = f"{self.path}/{name}/"
        files = self.store.get_file_info(fs.FileSelector(root, recursive=True))
        return {
            file.path.removeprefix(root): self.store.open_input_file(file.path).read()
            for file in files
            if file.extension == "parquet"
        }


@pytest.fixture
def folder(endpoint):
    return Folder(connect(endpoint), f"traces/{uuid.uuid4()}")


def tables(dataset):
    return {
        str(path.relative_to(dataset)): path.read_bytes() for path in dataset.glob("*/*.parquet")
    }


def outcomes(done, prefix):
    inputs = json.loads(done.stdout)["inputs"]
    return [(one["outcome"], one["path"].removeprefix(prefix)) for one in inputs]


def test_a_dataset_in_a_bucket_has_the_bytes_of_a_local_one(folder, run, convert):
    arguments = (DEMO / "perf.data", *SYMFS)
    local, remote = convert(*arguments), f"{folder.url}/é out"
    for outcome in ("converted", "skipped"):
        assert json.loads(run("convert", *arguments, "-o", remote, "--json").stdout)[outcome] == 1
        assert folder.tables("é out") == tables(local)


def test_a_replacement_leaves_no_old_part_and_all_else(folder, run, convert):
    arguments = (DEMO / "perf.data", *SYMFS)
    run("convert", *arguments, "-o", f"{folder.url}/out")
    [first] = [name for name in folder.tables("out") if name.startswith("branches/")]
    folder.write(f"out/{first.replace('-00000', '-00001')}", b"old")
    folder.write("out/branches/mine.parquet", b"mine")
    run("convert", *arguments, "--summary-only", "--force", "-o", f"{folder.url}/out")
    expected = tables(convert(*arguments, "--summary-only"))
    assert folder.tables("out") == expected | {"branches/mine.parquet": b"mine"}


@pytest.mark.usefixtures("traced_programs")
def test_a_prefix_is_searched_like_a_folder(folder, run, corpus, convert):
    demo, real = (DEMO / "perf.data").read_bytes(), corpus / "real/sort_single_thread"
    folder.write("a b/100% é.gz", gzip.compress(demo))
    folder.write("broken/perf.data", demo[:50])
    folder.write("copy", demo)
    folder.write("notes.txt", b"no recording")
    for name in ("perf.data", "perf.data.tar.bz2"):
        folder.write(f"real/{name}", (real / name).read_bytes())
    snapshot = min(corpus.glob("snapshots/**/snapshot.ini")).parent
    folder.write_all("snapshot", snapshot)

    for outcome in ("converted", "skipped"):
        done = run(
            "convert",
            folder.url,
            *SYMFS,
            "-o",
            f"{folder.url}/out",
            "--json",
            check=False,
        )
        assert done.returncode == 1
        assert outcomes(done, f"{folder.url}/") == [
            (outcome, "a b/100% é.gz"),
            ("failed", "broken/perf.data"),
            ("duplicate", "copy"),
            (outcome, "real/perf.data"),
            (outcome, "snapshot"),
        ]
    expected = tables(convert(DEMO / "perf.data", real / "perf.data", snapshot, *SYMFS))
    actual = folder.tables("out")
    assert actual.keys() == expected.keys()
    assert all(actual[name] == expected[name] for name in expected if name.startswith("branches/"))


@pytest.mark.usefixtures("traced_programs")
def test_a_named_object_comes_with_its_tarball(folder, run, corpus, convert):
    real = corpus / "real/sort_single_thread"
    for name in ("perf.data", "perf.data.tar.bz2"):
        folder.write(name, (real / name).read_bytes())
    [remote] = convert(f"{folder.url}/perf.data").glob("branches/*")
    [local] = convert(real / "perf.data").glob("branches/*")
    assert remote.read_bytes() == local.read_bytes()


def test_a_large_object_is_downloaded_whole(folder, run, tmp_path):
    padded = (DEMO / "perf.data").read_bytes() + os.urandom(40 << 20)
    folder.write("perf.data", padded)
    (tmp_path / "perf.data").write_bytes(padded)
    inputs = (tmp_path / "perf.data", f"{folder.url}/perf.data")
    done = run("convert", *inputs, "-o", tmp_path / "out", "--json")
    assert json.loads(done.stdout)["duplicate"] == 1


def test_report_and_export_read_from_a_bucket(folder, run, convert, tmp_path):
    local, remote = convert(DEMO / "perf.data", *SYMFS), f"{folder.url}/out"
    folder.write_all("out", local)
    reports = [run("report", where).stdout.replace(str(where), "") for where in (local, remote)]
    assert reports[0] == reports[1]
    for name, where in (("local", local), ("remote", remote)):
        run("export", where, "--format", "bolt", "-o", tmp_path / name)
    assert (tmp_path / "local").read_bytes() == (tmp_path / "remote").read_bytes() != b""


def test_list_merge_and_remove_work_on_a_bucket(folder, run, convert, tmp_path):
    remote, old = f"{folder.url}/out", DEMO.parents[1] / "tests/datasets/v1"
    (tmp_path / "other.data").write_bytes((DEMO / "perf.data").read_bytes() + b"other")
    other = convert(tmp_path / "other.data", *SYMFS, "--label", "kind=other")
    folder.write_all("out", old)
    assert run("list", remote).stdout == run("list", old).stdout
    run("merge", other, "-o", remote)
    run("merge", old, other, "-o", tmp_path / "both")
    assert folder.tables("out") == tables(tmp_path / "both")
    run("merge", remote, "--label", "kind=other", "-o", tmp_path / "back")
    run("remove", remote, "--label", "kind=")
    assert folder.tables("out") == tables(tmp_path / "back") == tables(other)


@pytest.mark.parametrize("command", ["replace", "remove"])
def test_a_killed_change_has_happened_or_not(folder, run, convert, command):
    remote, arguments = f"{folder.url}/out", (DEMO / "perf.data", *SYMFS)
    folder.write_all("out", convert(*arguments, "--summary-only"))
    change, expected = {
        "replace": (("convert", *arguments, "-o", remote), convert(*arguments)),
        "remove": (("remove", remote, "--recording", "*"), None),
    }[command]
    journals = fs.FileSelector(f"{folder.path}/out/_journal", allow_not_found=True)
    binary = shutil.which(os.environ["ETM2PARQUET_BIN"])
    with subprocess.Popen([binary, *change], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not folder.store.get_file_info(journals):
            pass
        process.kill()
    assert run("list", remote, "--json").stdout == (
        run("list", expected, "--json").stdout if expected else "[]\n"
    )
    if expected:
        assert run("report", remote).stdout == run("report", expected).stdout
    run(*change, check=expected is not None)
    assert folder.tables("out") == (tables(expected) if expected else {})


def test_a_report_during_replacements_sees_one_version(folder, run):
    remote = f"{folder.url}/out"

    def replace(options):
        run("convert", DEMO / "perf.data", *SYMFS, *options, "--force", "-o", remote)

    variants, versions = [(), ("--tid", "4002")], []
    for options in variants:
        replace(options)
        versions.append(run("report", remote).stdout)
    with ThreadPoolExecutor(1) as pool:
        replacements = [pool.submit(replace, options) for options in variants * 3]
        while not replacements[-1].done():
            assert run("report", remote).stdout in versions
    assert [one.result() for one in replacements] == [None] * 6


@pytest.mark.parametrize("attempt", range(3))
def test_two_writers_leave_one_whole_version(folder, run, convert, attempt):
    remote, arguments = f"{folder.url}/out", (DEMO / "perf.data", *SYMFS)
    variants = [("--tid", "4001"), ("--tid", "4002")]

    def write(options):
        return run("convert", *arguments, *options, "-o", remote, check=False).returncode

    with ThreadPoolExecutor(2) as pool:
        statuses = list(pool.map(write, variants))
    assert sorted(statuses) == [0, 1]
    assert folder.tables("out") == tables(convert(*arguments, *variants[statuses.index(0)]))


def test_a_large_part_is_uploaded_in_pieces(folder, run, convert, corpus):
    local = convert(corpus / "bench/four-cpus-ete.data", "--symfs", corpus / "symfs")
    assert max(map(len, tables(local).values())) > 8 << 20
    run("merge", local, "-o", f"{folder.url}/out")
    assert folder.tables("out") == tables(local)


def test_errors_name_the_url(folder, run, tmp_path):
    absent = run("convert", f"{folder.url}/absent", "-o", tmp_path, check=False)
    assert absent.returncode == 1 and f"{folder.url}/absent: is neither" in absent.stderr
    wrong_key = os.environ | {"AWS_SECRET_ACCESS_KEY": "wrong"}
    denied = run("convert", DEMO / "perf.data", "-o", folder.url, check=False, env=wrong_key)
    assert denied.returncode == 1 and folder.url in denied.stderr and "credentials" in denied.stderr


def test_a_killed_upload_is_mended_by_the_next_run(folder, run, convert):
    arguments = (DEMO / "perf.data", *SYMFS)
    expected = tables(convert(*arguments))
    binary = shutil.which(os.environ["ETM2PARQUET_BIN"])
    for wanted in (1, len(expected) - 1):
        name = f"out{wanted}"
        folder.write(f"{name}/_keep", b"mine")
        command = [binary, "convert", *arguments, "-o", f"{folder.url}/{name}"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None and len(folder.tables(name)) < wanted:
                time.sleep(0.005)
            process.kill()
        left = folder.tables(name)
        assert left.items() <= expected.items()
        assert left == expected or not any(file.startswith("recordings/") for file in left)
        run("convert", *arguments, "-o", f"{folder.url}/{name}")
        assert folder.tables(name) == expected
