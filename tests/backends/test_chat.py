"""The ChatModel contract on a local model, a real server and a mock server, and tests of each implementation."""

import base64
import io
import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import snapshot_download
from PIL import Image

from scenelogic import Options, ask
from scenelogic.backends.chat_labeller import ChatLabeller
from scenelogic.backends.hub import get_model_identity, load_pretrained
from scenelogic.backends.local_chat import LocalChat
from scenelogic.backends.protocols import Region
from scenelogic.backends.server_chat import ServerChat
from scenelogic.errors import BadReplyError, InputError, ModelError
from scenelogic.planning.predicates import proposals
from scenelogic.storage.cache import DiskCache

TEXT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
KEY = "sk-test-0123456789"
RED = np.full((40, 60, 3), (220, 20, 20), dtype=np.uint8)


def build_reply(text, finish_reason="stop"):
    return 200, {"choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}]}


class MockHandler(BaseHTTPRequestHandler):
    """Sends the server's `script` of (status, body, headers), repeating the last. A status of None sends nothing."""

    def do_POST(self):
        sent = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.requests.append((self.path, self.headers, json.loads(sent or "null")))
        script = self.server.script
        status, body, *extra = script.pop(0) if len(script) > 1 else script[0]
        if status is None:
            self.rfile.read()
            return
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        headers = {"content-type": "application/json", "retry-after-ms": "1", "content-length": len(content)}
        for name, value in (headers | dict(*extra)).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_POST

    def log_message(self, *args):
        pass


@contextmanager
def start_mock_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHandler) as server:
        server.script, server.requests = [build_reply("Paris.")], []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def server():
    with start_mock_server() as started:
        yield started


@pytest.fixture
def closed_address():
    """The URL of a port that this process has bound and does not listen on."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound_socket.getsockname()[1]}"


@pytest.fixture(scope="module")
def real_server(tmp_path_factory):
    """The URL of `transformers serve`, and its model's name."""
    directory = snapshot_download(TEXT_MODEL, allow_patterns=["*.json", "*.txt", "*.jinja", "model.safetensors"])
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    output = tmp_path_factory.mktemp("server") / "output.txt"
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", directory]
    options = ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu", "--dtype", "float32"]
    with output.open("w") as file:
        process = subprocess.Popen(
            command + options, stdout=file, stderr=file, env=os.environ | {"HF_HUB_OFFLINE": "1"}
        )
    try:
        deadline = time.monotonic() + 300
        while True:
            assert process.poll() is None and time.monotonic() < deadline, output.read_text()
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/v1", directory
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def local_chat():
    return LocalChat(TEXT_MODEL, torch.device("cpu"), max_tokens=12)


@pytest.fixture(params=["local_chat", "real_server", "server"])
def chat(request, tmp_path, monkeypatch):
    source = request.getfixturevalue(request.param)
    if request.param == "real_server":
        source = ServerChat(*source, max_tokens=100)
    elif request.param == "server":
        source = ServerChat(source.url, "scripted")
    monkeypatch.setattr(source, "log", tmp_path / "calls.jsonl")
    return source


def read_log(chat):
    return [json.loads(line) for line in chat.log.read_text().splitlines()]


def reject_reply(reply):
    raise ValueError("say it in French")


class TestContract:
    def test_reply_is_parsed_and_logged(self, chat):
        assert "PARIS" in chat.chat("What is the capital of France?", str.upper, system="Be brief.")
        (call,) = read_log(chat)
        assert (call["outcome"], call["model"]) == ("accepted", chat.identity)
        assert [message["role"] for message in call["messages"]] == ["system", "user"]

    def test_rejected_reply_is_retried_with_its_error(self, chat):
        parsers = iter([reject_reply, str])
        reply = chat.chat("What is the capital of France?", lambda text: next(parsers)(text))
        first, second = read_log(chat)
        assert (first["outcome"], second["outcome"], second["reply"]) == ("refused", "accepted", reply)
        assert second["messages"][1]["text"] == first["reply"]
        assert "say it in French" in second["messages"][2]["text"]

    def test_exhausted_attempts_raise_bad_reply_error(self, chat):
        with pytest.raises(BadReplyError, match=r"3 tries.*say it in French"):
            chat.chat("What is the capital of France?", reject_reply)
        assert len(read_log(chat)) == 3

    def test_unexpected_parser_exception_propagates(self, chat):
        with pytest.raises(KeyError):
            chat.chat("What is the capital of France?", {}.__getitem__)


def test_identity_depends_on_settings_and_loads_no_model(closed_address):
    chats = [
        LocalChat("no/such"),
        LocalChat("no/other"),
        LocalChat("no/such", max_tokens=5),
        ServerChat(closed_address, "no/such", api_key=KEY),
        ServerChat(closed_address, "no/other"),
        ServerChat(closed_address + "/v1", "no/such"),
    ]
    assert len({chat.identity for chat in chats}) == len(chats)
    assert ServerChat(closed_address + "/", "no/such").identity == chats[3].identity


def test_local_chat_reports_image_context_and_timeout_errors(local_chat, monkeypatch):
    with pytest.raises(ModelError, match="does not accept images"):
        local_chat.chat("What is this?", str, pictures=[RED])
    with pytest.raises(ModelError, match="longer context"):
        local_chat.chat("word " * 9000, str)
    monkeypatch.setattr(local_chat, "timeout", 1e-4)
    with pytest.raises(ModelError, match="did not finish"):
        local_chat.chat("Tell me a story.", str)


def test_real_server_rejects_unknown_model(real_server):
    with pytest.raises(ModelError, match=r"HTTP 4\d\d.*check that it serves other"):
        ServerChat(real_server[0], "other").chat("Hello.", str)


def test_images_are_sent_but_not_logged(server, tmp_path):
    chat = ServerChat(server.url, "m", log=tmp_path / "calls.jsonl")
    chat.chat("What is this?", str, pictures=[RED, np.tile(RED, (1, 100, 1))])
    path, _, body = server.requests[0]
    *parts, text = body["messages"][0]["content"]
    images = [Image.open(io.BytesIO(base64.b64decode(part["image_url"]["url"].split(",")[1]))) for part in parts]
    assert (path, text["text"]) == ("/v1/chat/completions", "What is this?")
    assert np.allclose(images[0], RED, atol=4) and images[1].width == 1536
    assert read_log(chat)[0]["messages"][0]["pictures"][0]["size"] == [60, 40]
    assert chat.log.stat().st_size < 1000


def test_transient_errors_are_retried(server):
    server.script = [(503, {}), (429, {}), build_reply("Paris.")]
    assert ServerChat(server.url, "m").chat("Hello.", str) == "Paris."


@pytest.mark.parametrize(
    ("status", "requests", "remedy"),
    [(400, 1, "serves m"), (401, 1, "SCENELOGIC_API_KEY"), (404, 1, "/v1"), (429, 2, "quota"), (500, 2, "log")],
)
def test_http_error_gives_remedy_and_redacts_key(server, tmp_path, status, requests, remedy):
    server.script = [(status, {"error": {"message": f"Trouble with {KEY}\nand more"}})]
    chat = ServerChat(server.url, "m", api_key=KEY, retries=1, log=tmp_path / "calls.jsonl")
    with pytest.raises(ModelError, match=f"HTTP {status}: Trouble with .*{remedy}") as caught:
        chat.chat("Hello.", str)
    assert len(server.requests) == requests
    assert server.requests[0][1]["authorization"] == f"Bearer {KEY}"
    assert read_log(chat)[0]["outcome"] == "failed"
    assert KEY not in str(caught.value) + chat.log.read_text()


def test_unresponsive_server_times_out(server):
    server.script = [(None, None)]
    with pytest.raises(ModelError, match="did not answer in time"):
        ServerChat(server.url, "m", timeout=0.5, retries=1).chat("Hello.", str)
    assert len(server.requests) == 2


def test_connection_failure_raises_model_error(closed_address):
    with pytest.raises(ModelError, match=r"cannot reach .* start it") as caught:
        ServerChat(closed_address, "m", retries=0).chat("Hello.", str)
    assert caught.value.exit_status == 3


@pytest.mark.parametrize(
    "answer",
    [(200, b"<html>", {"content-type": "text/html"}), (200, b"{"), (200, []), (200, {"choices": []}), build_reply(7)],
)
def test_malformed_response_raises_model_error(server, answer):
    server.script = [answer]
    with pytest.raises(ModelError, match="did not send a chat completion"):
        ServerChat(server.url, "m").chat("Hello.", str)


def test_rejected_optional_parameter_is_dropped(server):
    server.script = [(400, {"error": {"message": "Unsupported.", "param": "temperature"}}), build_reply("Paris.")]
    assert ServerChat(server.url, "m").chat("Hello.", str) == "Paris."
    assert ["temperature" in body for _, _, body in server.requests] == [True, False]


@pytest.mark.parametrize("param", ["max_tokens", None])
def test_rejected_max_tokens_becomes_max_completion_tokens(server, param):
    message = "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead."
    server.script = [(400, {"error": {"message": message, "param": param}}), build_reply("Paris.")]
    assert ServerChat(server.url, "m").chat("Hello.", str) == "Paris."
    assert server.requests[1][2].items() >= {"temperature": 0, "max_completion_tokens": 1024}.items()
    assert "max_tokens" not in server.requests[1][2]


@pytest.mark.parametrize(
    "content",
    [
        "red at first ... blue</think>Blue. 95%",
        "<think>red. 10%</think>\n\nBlue. 95%",
        "[THINK]red. 10%[/THINK]Blue. 95%",
        [
            {"type": "thinking", "thinking": [{"type": "text", "text": "red"}]},
            {"type": "text", "text": "Blue."},
            {"type": "text", "text": " 95%"},
        ],
    ],
)
def test_reasoning_is_not_read_as_the_answer(server, content):
    server.script = [build_reply(content)]
    chat = ServerChat(server.url, "m")
    assert chat.chat("Hello.", str) == "Blue. 95%"
    assert ChatLabeller(chat).attribute(Region(RED), "color", ["red", "blue"])["blue"] == 0.95


def test_translation_ignores_reasoning(server, scene):
    server.script = [build_reply("Perhaps exist(scene)?</think>count(scene)")]
    options = Options(chat="m", server=server.url, cache=False)
    assert ask(scene, "Zorble the wugs", options).answer == "7"


@pytest.mark.parametrize("content", [None, "Red. Or perhaps"])
def test_truncated_reply_is_requested_again_with_a_higher_limit(server, content):
    server.script = [build_reply(content, "length"), build_reply(content, "length"), build_reply("Blue.")]
    assert ServerChat(server.url, "m").chat("Hello.", str) == "Blue."
    assert [(body["max_tokens"], len(body["messages"])) for *_, body in server.requests] == [
        (1024, 1),
        (4096, 1),
        (16384, 1),
    ]


def test_decoding_loop_does_not_raise_the_limit(server):
    server.script = [build_reply("and so on, " * 300, "length"), build_reply("Blue.")]
    assert ServerChat(server.url, "m").chat("Hello.", str) == "Blue."
    assert server.requests[1][2]["max_tokens"] == 1024


def test_max_tokens_option_fixes_the_limit(server, run):
    server.script = [build_reply("count(scene)", "length")]
    scene_path = Path(__file__).parents[1] / "stored" / "scene-v1.json"
    result = run("ask", scene_path, "Zorble the wugs", "--chat", "m", "--server", server.url, "--max-tokens", 7)
    assert "raise --max-tokens" in result.output
    assert [body["max_tokens"] for *_, body in server.requests] == [7] * 3


@pytest.mark.parametrize(
    "reply", [build_reply(""), build_reply(None), build_reply("<think>Red"), build_reply("Red", "content_filter")]
)
def test_reply_without_an_answer_is_an_error(server, reply):
    server.script = [reply]
    with pytest.raises(ModelError):
        ServerChat(server.url, "m").chat("Hello.", str)


def test_failed_proposal_is_not_cached(server, tmp_path):
    def propose_atoms():
        return proposals._query_chat(
            ServerChat(server.url, "m"), DiskCache(tmp_path), "Atoms?", [], lambda text: [text.split()]
        )

    server.script = [build_reply("")]
    assert propose_atoms() == []
    server.script = [build_reply("hot cup")]
    assert propose_atoms() == [["hot", "cup"]]


def test_client_ignores_environment_and_redirects(server, monkeypatch):
    with start_mock_server() as other:
        for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
            monkeypatch.setenv(name, "ambient")
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: ambient\nX-Token: ambient")
        for name in ("OPENAI_BASE_URL", "http_proxy", "all_proxy"):
            monkeypatch.setenv(name, other.url)
        monkeypatch.setenv("no_proxy", "")
        server.script = [(307, {}, {"location": other.url})]
        with pytest.raises(ModelError, match="give the final URL"):
            ServerChat(server.url, "m").chat("Hello.", str)
        assert not other.requests
    headers = server.requests[0][1]
    assert "ambient" not in str(headers) and "authorization" not in headers


@pytest.mark.parametrize("url", ["", "host:80", "ftp://host", "http://", "http://host:port", f"http://me:{KEY}@host"])
def test_invalid_url_is_rejected_without_quoting_it(url):
    with pytest.raises(InputError, match="URL") as caught:
        ServerChat(url, "m")
    assert KEY not in str(caught.value)


def test_unwritable_log_fails_before_request(server, tmp_path):
    with pytest.raises(InputError, match="cannot write"):
        ServerChat(server.url, "m", log=tmp_path).chat("Hello.", str)
    assert not server.requests


def test_missing_extra_is_named_in_error(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    with pytest.raises(ModelError, match=r"pip install 'scenelogic\[server\]'"):
        ServerChat(server.url, "m").chat("Hello.", str)


@pytest.mark.parametrize(
    ("reply", "probability"),
    [
        ("Yes, 90%", 0.9),
        ("**No** (100 % sure)", 0.01),
        ("<think>No...</think> Yes.", 0.85),
        ("Unsure", 0.5),
        ("yes 20%", 0.5),
        *((unusable, None) for unusable in ("There is no doubt.", "Yes or no", "No idea", "Yes, 150%", "", None)),
    ],
)
def test_chat_labeller_parses_verdict(server, reply, probability):
    server.script = [build_reply(reply)]
    labeller = ChatLabeller(ServerChat(server.url, "m"))
    if probability is None:
        with pytest.raises(BadReplyError):
            labeller.yes_or_no(Region(RED), "Is it red?")
    else:
        assert labeller.yes_or_no(Region(RED), "Is it red?") == pytest.approx(probability)


def test_chat_labeller_retries_ambiguous_value(server):
    server.script = [build_reply("Red or blue"), build_reply("It is not red."), build_reply("It is light blue. 80%")]
    probabilities = ChatLabeller(ServerChat(server.url, "m")).attribute(
        Region(RED), "color", ["red", "blue", "light blue"]
    )
    assert probabilities == pytest.approx({"red": 0.1, "blue": 0.1, "light blue": 0.8})


@pytest.fixture
def tiny_model(tmp_path):
    model = transformers.GPT2Model(transformers.GPT2Config(n_layer=1, n_embd=8, n_head=1, vocab_size=8))
    model.save_pretrained(tmp_path)
    return model


def test_directory_loads_without_output_and_identity_tracks_mtime(tiny_model, tmp_path, capfd):
    capfd.readouterr()
    assert torch.equal(load_pretrained(transformers.AutoModel, str(tmp_path)).wte.weight, tiny_model.wte.weight)
    assert capfd.readouterr() == ("", "")
    before = get_model_identity(str(tmp_path))
    os.utime(tmp_path / "model.safetensors", (0, time.time() + 5))
    assert get_model_identity(str(tmp_path)) != before


def test_missing_corrupt_and_pickled_weights_are_rejected(tiny_model, tmp_path):
    with pytest.raises(ModelError, match=r"no weights for score\.weight"):
        load_pretrained(transformers.AutoModelForSequenceClassification, str(tmp_path))
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(ModelError, match="download it again"):
        load_pretrained(transformers.AutoModel, str(tmp_path))
    (tmp_path / "model.safetensors").unlink()
    torch.save(tiny_model.state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(ModelError, match="safetensors"):
        load_pretrained(transformers.AutoModel, str(tmp_path))


def test_hub_is_requested_once_and_only_on_cache_miss(server, closed_address, monkeypatch):
    def use_hub(address):
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", address)
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)

    load_pretrained(transformers.AutoTokenizer, TEXT_MODEL)
    server.script = [(404, b"")]
    use_hub(server.url)
    load_pretrained(transformers.AutoTokenizer, TEXT_MODEL)
    assert not server.requests
    with pytest.raises(ModelError, match=r"HTTP 404.*check its name"):
        load_pretrained(transformers.AutoModel, "no/such")
    assert len(server.requests) == 1
    use_hub(closed_address)
    with pytest.raises(ModelError, match="check the connection"):
        load_pretrained(transformers.AutoModel, "no/such")
