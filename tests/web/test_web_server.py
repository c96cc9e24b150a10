"""The web app's HTTP routes: isolation of visitors, limits, and the endpoints for gradio_client."""

import io
import json
import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import pillow_heif
import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError
from PIL import Image
from web_client import PageClient, make_zip, start_server

from scenelogic.formats.scenes import scene_to_json
from scenelogic.web.server import MAX_CLIENT_REQUEST_BYTES


def get_headline(state, index=0):
    return re.search(r'class="headline \w+">(.*?)</p>', state["jobs"][index]["html"], re.DOTALL)[1]


def list_urls(state):
    return re.findall(r'"(/files/[^"]+)"', "".join(job["html"] for job in state["jobs"] if job))


def test_concurrent_visitors_get_their_own_answers(address, demo):
    def collect_answers(number):
        client = PageClient(address, "ask")
        client.upload_files("image", {"table.jpg": (demo.parent / f"tables/{number}.jpg").read_bytes()})
        count = get_headline(client.wait_until_idle()).split()[1]
        client.set_value("question", "How many things are there?")
        assert {get_headline(client.run_action("ask_question")).split()[0] for _ in range(3)} == {count}
        return count

    assert collect_answers(3) == "5"
    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(collect_answers, range(1, 5)))) > 1


def test_visitor_cannot_fetch_files_of_another(address, demo, server_directory):
    owner, other = PageClient(address, "ask"), PageClient(address, "ask")
    pillow_heif.from_pillow(Image.open(demo)).save(buffer := io.BytesIO(), quality=95)
    upload = owner.upload_files("image", {"private.heic": buffer.getvalue()})["values"]["image"]
    urls = [upload["url"], *list_urls(owner.wait_until_idle())]
    assert len(urls) > 2 and {owner.http.get(url).status_code for url in urls} == {200}
    assert other.set_value("question", "Is there a cube?")["values"]["image"] is None
    assert {client.get(url).status_code for url in urls for client in (other.http, httpx.Client(base_url=address))} == {
        404
    }
    owner.send_request("DELETE", "state")
    assert {owner.http.get(url).status_code for url in urls} == {404}


def test_uploaded_json_cannot_read_images_of_the_server(address, demo):
    client = PageClient(address, "batch")
    client.upload_files("images", {"a.jsonl": json.dumps({"image": str(demo), "prompt": "a cube"}).encode()})
    assert "cannot read tabletop.png" in client.run_action("check_images")["jobs"][0]["html"]


def test_comparison_shows_only_uploaded_images(address, demo, server_directory):
    (server_directory / "private.png").write_bytes(demo.read_bytes())
    row = {"status": "ok", "image": "private.png", "prompt": "a", "verdict": "fail", "probability": 0.1, "score": 0}
    client = PageClient(address, "batch")
    client.upload_files("rows", {"rows.jsonl": json.dumps(row).encode()})
    report = client.http.get(list_urls(client.run_action("compare_generators"))[-1]).text
    assert "Upload it under “Images”" in report and "data:image" not in report


def test_server_rejects_foreign_and_oversized_requests(address):
    assert address.startswith("http://127.0.0.1:")
    assert httpx.get(f"{address}ask", headers={"host": "rebound.example:7860"}).status_code == 400
    client = PageClient(address, "ask").http
    assert httpx.post(f"{address}api/ask/examples/0", cookies=client.cookies).status_code == 403
    assert client.put("api/ask/values/question", json="a" * 2**23).status_code == 413
    assert client.put("api/ask/values/image", json="tabletop.png").status_code == 400
    assert client.post("gradio_api/call/find", json={"data": ["a" * MAX_CLIENT_REQUEST_BYTES]}).status_code == 413


def test_server_takes_model_options_and_deletes_uploads_on_exit(tmp_path, scene):
    (library := tmp_path / "library/2024").mkdir(parents=True)
    (library / "a.json").write_text(content := json.dumps(scene_to_json(scene)))
    with start_server(tmp_path, "--folder", "library", "--perceiver", "tabletop", "--labeller", "none") as address:
        client = PageClient(address, "find")
        client.set_value("description", "a red cube")
        state = client.run_action("find_images")
        assert "2024/a.json\nconfidence" in state["jobs"][0]["html"]
        assert json.loads(client.http.get(list_urls(state)[0]).text)["image"] == "2024/a.json"
        cached = list((tmp_path / "cache").rglob("*"))
        client.upload_files("images", {"mine.zip": make_zip({"b.json": content})})
        assert get_headline(client.run_action("find_images")) == "Found 1 among 1"
        assert cached and list((tmp_path / "cache").rglob("*")) == cached and list((tmp_path / "tmp").rglob("b.json"))
    assert not list((tmp_path / "tmp").glob("scenelogic-*"))


@pytest.fixture(scope="module")
def client(address):
    return Client(address, verbose=False, analytics_enabled=False, download_files=False)


def test_client_endpoints_return_results(client, demo):
    answer, image, _, program = client.predict(path=handle_file(demo), question="How many cubes?", api_name="/ask")
    assert answer.startswith("4 (") and image and program == "count(filter_shape(scene, cube))"
    verdict, image, report = client.predict(path=handle_file(demo), prompt="a red cylinder", api_name="/check")
    assert verdict.startswith("fail") and image is None and "seen: cyan" in report
    assert client.predict(program="(Circle 3 4 8)", api_name="/draw")[0] == "Drawn from your program"
    endpoints = client.view_api(return_format="dict")["named_endpoints"]
    assert set(endpoints) == {"/ask", "/find", "/check", "/repair", "/invert", "/draw", "/plan"}


def test_client_errors_name_their_cause(client, demo, tmp_path):
    with pytest.raises(AppError, match="the question is empty"):
        client.predict(path=handle_file(demo), question="", api_name="/ask")
    (path := tmp_path / "drawing.png").write_bytes(b"notes")
    with pytest.raises(AppError, match=r"^drawing\.png is not an image"):
        client.predict({"composite": handle_file(path)}, "Outlines", api_name="/invert")


@pytest.mark.parametrize("metadata", [{}, {"meta": {}}, {"meta": {"_type": "gradio.FileData"}}])
def test_client_cannot_name_a_file_of_the_server(address, demo, metadata):
    file = {"path": str(demo), **metadata}
    for name, data in {"ask": [file, "How many cubes?"], "invert": [{"composite": file}, "Outlines"]}.items():
        event = httpx.post(f"{address}gradio_api/call/{name}", json={"data": data}, timeout=300).json()["event_id"]
        assert httpx.get(f"{address}gradio_api/call/{name}/{event}", timeout=300).text.startswith("event: error")
    assert httpx.get(f"{address}gradio_api/file={demo}").status_code in (403, 404)
