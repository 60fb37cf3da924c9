"""Vagus on Windows CPython with the Windows wheels, under Wine.

Wine shows faults of paths, processes, pipes and encodings. It cannot show that there are none.
"""

import json
import shutil
import socket
import threading
import urllib.request
from pathlib import Path

import pytest

from tests.support import wine
from tests.support.command import write_config
from tests.support.scripted_model import ScriptedServer, call

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]

FILES = {"builtin": "files"}
SHELL = {"builtin": "shell", "sandbox": False}
# Starts a process that outlives it, and that keeps a connection to the test for as long as it runs.
LEAVER = """
import subprocess, sys
hold = "import socket; s = socket.create_connection(('127.0.0.1', %s)); print(); s.recv(1)"
child = subprocess.Popen(
    [sys.executable, "-uc", hold % sys.argv[1]],
    stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
    creationflags=subprocess.CREATE_NEW_PROCESS_GROUP,
)
child.stdout.readline()
"""


@pytest.fixture(scope="module", autouse=True)
def _wine():
    with wine.wine_running():
        yield


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "我的 project"
    (folder / "sub").mkdir(parents=True)
    (folder / "sub" / "报告.txt").write_bytes("第一行\r\nold line\r\n".encode())
    (folder / "old").mkdir()
    (folder / "old" / "目录.txt").touch()
    (folder / "my notes.txt").write_bytes(b"buy milk\r\n")
    (folder / "build.cmd").write_bytes(b"@echo built\r\n")
    return folder


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(240)
        yield server


def has_died(connection):
    with connection:
        connection.settimeout(60)
        try:
            return connection.recv(1) == b""
        except ConnectionResetError:
            return True


def vagus(project, *words, status=0, **options):
    ended = wine.vagus(*words, "--config", "vagus.json", cwd=project, **options)
    assert ended.returncode == status, ended.stdout + ended.stderr
    assert "Traceback" not in ended.stderr
    return ended


def results(model):
    return [each["content"] for each in model.requests[-1]["messages"] if each["role"] == "tool"]


def run_id(project):
    return json.loads(wine.vagus("runs", "--json", cwd=project).stdout)[0]["run_id"]


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_a_run_with_files_and_shell_pauses_resumes_and_is_undone(project):
    command = (
        'echo "a b" & dir /b old & type "my notes.txt" & echo 2 > "new 文件.txt" & del build.cmd'
        " & echo @echo hi> made.cmd"
    )
    script = [
        call("files__read_file", path="sub\\报告.txt"),
        call("files__edit_file", path="sub/报告.txt", old_text="old line", new_text="新的"),
        call("shell__run_command", command=command),
        call("shell__run_command", command="echo one\necho two"),
        call("files__read_file", path="\\\\localhost\\share\\a.txt"),
        "完成",
    ]
    with ScriptedServer(script) as model:
        write_config(project, model=model.config, mcpServers={"files": FILES, "shell": SHELL})
        before = contents(project)
        vagus(project, "run", "整理 sub/报告.txt", "--allow", "*", status=3)
        run = run_id(project)
        vagus(project, "resume", run, "--approve", status=3)  # it asks before each command
        assert "完成" in vagus(project, "resume", run, "--approve").stdout

    read, _, printed, refused, shared = results(model)
    assert "network share" in shared
    assert "第一行" in read
    assert "only one line" in refused
    assert [line.strip() for line in printed.splitlines()] == ['"a b"', "目录.txt", "buy milk"]
    after = contents(project)
    assert after["sub/报告.txt"] == "第一行\r\n新的\r\n".encode()
    assert after.keys() ^ before.keys() == {"new 文件.txt", "build.cmd", "made.cmd"}

    vagus(project, "undo", run, "--yes")
    assert contents(project) == before


def test_tables_code_a_hook_and_a_script_that_overruns(project):
    (project / "销售 1.csv").write_bytes("城市,金额\r\n北京,4\r\n".encode("gbk"))
    (project / "hook.cmd").write_bytes(b"@echo %*> hook.log\r\n")
    script = [
        call("tables__describe", path="销售 1.csv"),
        call("run_code", code="6 * 7"),
        call("shell__run_python", code="import time; time.sleep(600)", timeout_seconds=1),
        "Done.",
    ]
    with ScriptedServer(script) as model:
        servers = {"tables": {"builtin": "tables"}, "shell": SHELL}
        hooks = {"beforeCall": [{"tool": "shell__*", "command": ["./hook", "a & b"]}]}
        write_config(project, model=model.config, mcpServers=servers, hooks=hooks)
        vagus(project, "run", "Look", "--yes")

    table, code, stopped = results(model)
    assert "北京" in table
    assert "42" in code
    assert "Stopped at the limit" in stopped
    assert (project / "hook.log").read_text().strip() == '"a & b"'


def notes_cmd(folder, port):
    """Write `notes.cmd`, a server that notes its arguments, and leaves a process running."""
    folder.mkdir()
    shutil.copy(Path(wine.__file__).with_name("notes_server.py"), folder)
    (folder / "leaver.py").write_text(LEAVER)
    (folder / "argv.py").write_text("import json, sys; json.dump(sys.argv[1:], open('argv', 'w'))")
    lines = [
        "@echo off",
        'python "%~dp0argv.py" %*',
        f'python "%~dp0leaver.py" {port}',
        'python "%~dp0notes_server.py"',
    ]
    (folder / "notes.cmd").write_text("\n".join([*lines, ""]), newline="\r\n")


def test_a_cmd_server_comes_from_the_path_gets_its_arguments_and_ends_whole(project, listener):
    tools = project.parent / "Program 工具"
    notes_cmd(tools, listener.getsockname()[1])
    (project / "notes.cmd").write_bytes(b"@echo planted> planted.txt\r\n")
    args = ["-y", "a b", "https://example.com/?a=1&b=2", "中文", '{"k": 1}', "C:\\my dir\\", ""]
    write_config(project, mcpServers={"notes": {"command": "notes", "args": args}})

    vagus(project, "call", "notes__add", '{"text": "hi"}', path=[tools])

    assert "hi" in (project / "notes.txt").read_text()
    assert json.loads((project / "argv").read_text()) == args
    assert not (project / "planted.txt").exists()
    assert has_died(listener.accept()[0])


def test_killing_vagus_ends_its_commands_and_the_run_resumes(project, listener):
    (project / "leaver.py").write_text(LEAVER)
    (project / "sleeper.py").write_text("import time; time.sleep(600)")
    port = listener.getsockname()[1]
    asked, killed = threading.Event(), threading.Event()

    def hang(_request):
        asked.set()
        killed.wait(240)
        return "Too late."

    job = f"python leaver.py {port} & python sleeper.py"
    script = [
        call("shell__run_command", command=f"python leaver.py {port}"),
        call("shell__run_command", command=job, background=True),
        hang,
        "Resumed.",
    ]
    with ScriptedServer(script) as model:
        write_config(project, model=model.config, mcpServers={"shell": SHELL})
        words = ("-m", "vagus", "run", f"Run `{job}`", "--yes", "--config", "vagus.json")
        with wine.started(*words, cwd=project):
            left_by_command = listener.accept()[0]
            left_by_job = listener.accept()[0]
            assert has_died(left_by_command)
            assert asked.wait(240)
        killed.set()

        assert has_died(left_by_job)
        assert "Still running when the command exited" in results(model)[0]
        assert "Resumed." in vagus(project, "resume", run_id(project)).stdout


def test_add_shell_offers_to_ask_before_each_command(project):
    write_config(project)

    assert "ask you before each" in vagus(project, "add", "shell", status=3).stderr
    vagus(project, "add", "shell", "--yes")

    assert json.loads((project / "vagus.json").read_text())["mcpServers"] == {"shell": SHELL}


def test_a_clone_with_a_chinese_path_finds_its_source(project):
    packages = project / ".venv" / "Lib" / "site-packages"
    packages.mkdir(parents=True)
    (project / "src").mkdir()
    (project / "src" / "cloned.py").write_text("print('found')")
    (packages / "_editable_impl_vagus.pth").write_bytes(wine.on_windows(project / "src").encode())
    shutil.copy(Path(__file__).parents[2] / "scripts" / "environment.py", project / "sub")
    script = (
        "import environment, site; packages = environment.VENV / 'Lib' / 'site-packages'; "
        "environment.link_source_in_ascii(packages); site.addsitedir(packages); import cloned"
    )

    assert wine.python("-c", script, cwd=project / "sub").stdout.strip() == "found"


def request(method, id=1, **params):
    return json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params})


def test_serve_answers_over_http(project):
    write_config(project, mcpServers={"files": FILES}, gateway={"auth": "none"})
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    words = ("-m", "vagus", "serve", "--port", "0", "--config", "vagus.json")
    with wine.started(*words, cwd=project) as server:
        url = (server.stdout.readline() or pytest.fail(server.stderr.read())).split()[-1]
        meta = {
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
        }
        tool, arguments = "files__read_file", {"path": "sub/报告.txt"}
        body = request("tools/call", name=tool, arguments=arguments, _meta=meta)
        headers = {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": "2026-07-28",
            "Mcp-Method": "tools/call",
            "Mcp-Name": tool,
        }
        with opener.open(urllib.request.Request(url, body.encode(), headers)) as response:
            assert "第一行" in response.read().decode()
        with opener.open(url.removesuffix("mcp") + "console/main.js") as response:
            assert "javascript" in response.headers["Content-Type"]


def test_numpy_loads_while_a_thread_waits_on_stdin(project):
    """`serve --stdio` first imports numpy for a search, long after it has begun to read."""
    search = {"toolSearch": "on", "embeddingModel": wine.on_windows(project)}
    write_config(project, mcpServers={"files": FILES}, **search)
    client = {"name": "test", "version": "1"}
    lines = [
        request("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client),
        request("tools/call", 2, name="search_tools", arguments={"query": "read a file"}),
    ]
    words = ("-m", "vagus", "serve", "--stdio", "--config", "vagus.json")
    with wine.started(*words, cwd=project) as server:
        for line in lines:
            print(line, file=server.stdin, flush=True)
            reply = next(each for each in map(json.loads, server.stdout) if "id" in each)

    assert "files__read_file" in json.dumps(reply)
