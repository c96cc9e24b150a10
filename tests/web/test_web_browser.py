"""The pages in a headless browser. Downloads are given to the command line, and its outputs are uploaded."""

import json
import os
import re
import shutil
import threading
import zipfile
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from web_client import PageClient, make_zip, start_server

from scenelogic import dynamics
from scenelogic.formats.episodes import read_episodes, write_episodes
from scenelogic.formats.pictures import read_picture, write_picture
from scenelogic.web.pages import PAGES

EXAMPLES = Path(__file__).parents[2] / "examples"
HTML = '<img src=x onerror="document.title=1"><b id="injected">'
BROWSER_ARGUMENTS = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-gpu"]
TIMEOUT_MILLISECONDS = 300_000


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        # With no Chromium on the PATH, this needs `playwright install chromium`.
        program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
        if not (program or os.path.exists(playwright.chromium.executable_path)):  # noqa: PTH110
            pytest.skip("needs Chromium")
        yield playwright.chromium.launch(executable_path=program, args=BROWSER_ARGUMENTS)


class App:
    """One visitor's browser tab. Each step waits until the page is idle."""

    def __init__(self, page, address, directory):
        self.page, self.address, self.directory = page, address, directory

    def open_page(self, name):
        self.page.goto(self.address + name)
        self.wait_until_idle()

    def wait_until_idle(self):
        self.page.wait_for_selector("main[data-idle=true]")

    def get_field(self, label):
        return self.page.get_by_label(label, exact=True).and_(self.page.locator("input, textarea, select"))

    def get_button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def click_button(self, name):
        self.get_button(name).click()
        self.wait_until_idle()

    def submit_text(self, label, text, button):
        self.get_field(label).fill(text)
        self.click_button(button)

    def upload_files(self, label, paths):
        self.get_field(label).set_input_files(paths)
        self.wait_until_idle()

    def download_file(self, label):
        with self.page.expect_download() as event:
            self.page.get_by_role("link", name=label).last.click()
        event.value.save_as(path := self.directory / event.value.suggested_filename)
        assert b"/visitors/" not in path.read_bytes()
        return path

    def download_directory(self, label):
        with zipfile.ZipFile(path := self.download_file(label)) as archive:
            archive.extractall(self.directory)
            assert not any(b"/visitors/" in archive.read(name) for name in archive.namelist())
        return path.with_suffix("")

    def get_result(self, index=0):
        return self.page.locator(".result").nth(index).inner_text()


@pytest.fixture
def app(browser, address, tmp_path):
    with browser.new_context(viewport={"width": 1280, "height": 1000}) as context:
        context.set_default_timeout(TIMEOUT_MILLISECONDS)
        page, failures = context.new_page(), []
        page.on("pageerror", lambda error: failures.append(error))
        page.on("request", lambda request: re.match("http://127|data:", request.url) or failures.append(request.url))
        yield App(page, address, tmp_path)
        assert not failures


def test_ask_highlights_steps_and_marks_a_program_error(app):
    app.open_page("ask")
    app.click_button("Example: counting")
    assert app.get_result().startswith("2 (confidence") and app.page.locator("rect:visible").count() == 2
    app.page.get_by_text("#4 relate(#3, behind)").click()
    assert app.page.locator("rect:visible").count() == 4
    app.get_field("Program").fill("count(filter_shape(scene, cub))")
    assert not app.get_result()
    app.click_button("Run the program")
    assert app.page.locator("mark").text_content() == "cub" and not app.page.locator(".highlight").count()
    assert "character" not in app.get_result()


def test_ask_keeps_work_across_a_reload_and_exchanges_files(app, run):
    app.open_page("ask")
    app.upload_files("Image", {"name": "notes.png", "mimeType": "image/png", "buffer": b"not an image"})
    assert app.page.locator(".field-error:visible").inner_text().startswith("Error: notes.png is not an image")
    app.upload_files("Image", EXAMPLES / "tables/3.jpg")
    assert app.get_result().startswith("Saw 5 objects")
    labels = [label.bounding_box() for label in app.page.locator(".annotated b").all()]
    for first, second in combinations(labels, 2):
        assert max(abs(first[key] - second[key]) - first[side] for key, side in (("x", "width"), ("y", "height"))) > -1
    app.submit_text("Question", "How many things are there?", "Ask")
    app.open_page("ask")
    assert app.get_field("Question").input_value() == "How many things are there?" and app.get_result().startswith("5")
    scene, program, report = (app.download_file(f"Download {label}") for label in ("Scene", "Program", "Report"))
    assert (scene.name, report.name) == ("3-scene.json", "3-answer.html") and "How many things" in report.read_text()
    assert run("ask", scene, "--program", program.read_text()).stdout.startswith("5")
    run("see", EXAMPLES / "tabletop.png", "-o", scene)
    app.upload_files("Image", scene)
    assert app.get_result().startswith("Saw 7 objects") and not app.get_field("Program").input_value()
    app.get_field("File for Program").set_input_files(program)
    expect(app.get_field("Program")).to_have_value(program.read_text())
    app.click_button("Run the program")
    assert app.get_result().startswith("7")


def test_taught_attributes_work_on_the_command_line(app, run):
    app.open_page("ask")
    app.upload_files("Directory for Example crops", EXAMPLES / "crops")
    app.click_button("Teach")
    assert "angular, smooth" in app.get_result(1)
    concepts = app.download_file("Download Taught attributes")
    app.upload_files("Taught attributes", concepts)
    app.upload_files("Image", EXAMPLES / "tabletop.png")
    app.submit_text("Question", question := "How many angular things are there?", "Ask")
    expected = run("ask", EXAMPLES / "tabletop.png", question, "--concepts", concepts).stdout
    assert app.get_result().splitlines()[0] == expected.splitlines()[0]


def test_find_pages_through_an_uploaded_directory(app, run, tmp_path):
    image = (EXAMPLES / "tables/3.jpg").read_bytes()
    for name in ["2023/IMG_1.jpg", *(f"2024/IMG_{number}.jpg" for number in range(1, 27))]:
        (path := tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(image)
    app.open_page("find")
    app.upload_files("Directory for Images", tmp_path / "photos")
    app.submit_text("Description", "at least two things", "Find")
    assert re.search(r"27 among 27.*1 to 24 of 27.*2023/IMG_1.jpg.*2024/IMG_1.jpg", app.get_result(), re.DOTALL)
    app.click_button("Next")
    assert app.page.locator("figure").count() == 3
    assert app.page.request.get(app.page.locator("figure a").first.evaluate("link => link.href")).body() == image
    rows = [json.loads(line) for line in app.download_file("Download Matches").read_text().splitlines()]
    assert len(rows) == 27 and all((tmp_path / "photos" / row["image"]).is_file() for row in rows)
    assert read_picture(app.download_file("Download Contact sheet")).any()


def test_check_names_the_wrong_part_and_escapes_html(app):
    app.open_page("check")
    app.click_button("Example: check")
    assert "not true that the cube is left of the cylinder" in app.page.locator(".headline.fail").inner_text()
    assert app.page.locator(".badge").all_inner_texts()[:2] == ["✗ FAIL", "✓ PASS"]
    app.submit_text("Prompt", f"a red cube. {HTML}", "Check")
    assert "onerror" in app.get_result() and not app.page.locator("#injected").count()
    assert json.loads(app.download_file("Download Result").read_text())["prompt"] == f"a red cube. {HTML}"


def test_repaired_and_generated_images_pass_their_checks(app, run):
    app.open_page("check")
    app.click_button("Example: repair")
    assert re.match(r"pass .* after \d edits, from fail", app.get_result())
    assert run("check", app.download_file("Download Image"), app.get_field("Prompt").input_value()).exit_code == 0
    app.click_button("Example: generate")
    first = app.download_file("Download Image")
    app.click_button("Generate")
    assert app.download_file("Download Image").read_bytes() != first.read_bytes()
    app.click_button("Check")
    assert app.get_result().startswith("pass (probability")


def test_batch_rows_are_compared_here_and_on_the_command_line(app, run, tmp_path):
    lines = [
        {"image": f"{name}.jpg", "prompt": prompt, "generator": name}
        for name in ("first", "second")
        for prompt in ("five things", "at least two things")
    ]
    files = {
        f"{name}.jpg": (EXAMPLES / f"tables/{number}.jpg").read_bytes()
        for name, number in (("first", 3), ("second", 1))
    }
    (tmp_path / "run.zip").write_bytes(make_zip({**files, "run.jsonl": "\n".join(map(json.dumps, lines))}))
    app.open_page("batch")
    app.upload_files("Images", tmp_path / "run.zip")
    app.click_button("Check all")
    rows = app.download_file("Download Rows")
    assert app.get_result().startswith("Checked 4: 3 pass, 1 fail")
    assert run("compare", rows).stdout.startswith("first ranks first")
    run("check", "--batch", app.download_directory("run.jsonl") / "run.jsonl", "-o", rows := tmp_path / "local.jsonl")
    run("compare", rows, "--csv", tmp_path / "expected.csv")
    app.upload_files("Rows", rows)
    app.page.emulate_media(color_scheme="dark")
    app.click_button("Compare")
    assert app.download_file("Download Tables").read_bytes() == (tmp_path / "expected.csv").read_bytes()
    report = app.page.frame_locator("iframe")
    expect(report.locator("figure img")).to_have_count(1)
    expect(report.locator("body")).to_have_css("background-color", "rgb(21, 24, 28)")


def test_draw_redraws_an_upload_at_its_size_and_in_its_colours(app, run, tmp_path):
    (source := tmp_path / "ring.svg").write_text(
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 200 100"><rect width="200" height="100" fill="#fed"/>'
        '<circle cx="70" cy="50" r="30" fill="none" stroke="#26c" stroke-width="20"/></svg>'
    )
    app.open_page("draw")
    app.upload_files("Drawing", source)
    app.get_field("Language").select_option("csg2d")
    app.click_button("Find its program")
    fitted = read_picture(app.download_file("Download Image"))
    assert fitted.shape == (512, 1024, 3) and fitted[256, 205].tolist() == [0x22, 0x66, 0xCC]
    app.click_button("Draw the program")
    assert np.array_equal(read_picture(app.download_file("Download Image")), fitted)
    assert run("draw", app.download_file("Download Program"), "-o", tmp_path / "out.svg").exit_code == 0
    app.upload_files("Drawing", tmp_path / "out.svg")
    assert app.page.locator(".summary:visible").inner_text().startswith("out.png")


def test_draw_exports_a_part_and_reads_its_exports(app, run):
    app.open_page("draw")
    app.click_button("Example: a flange")
    program = app.get_field("Program").input_value()
    assert app.get_result().startswith("Solved") and "polar" in program
    files = [app.download_file(f"Download {label}") for label in ("Program", "SVG", "DXF", "OpenSCAD")]
    assert [path.name for path in files] == [f"flange-program.{suffix}" for suffix in ("txt", "svg", "dxf", "scad")]
    run("draw", files[0], "-o", app.directory / "expected.svg")
    assert (app.directory / "expected.svg").read_text() == files[1].read_text()
    for path in files[2:]:
        app.upload_files("Drawing", path)
        assert not app.get_field("Program").input_value()
        app.click_button("Find its program")
        assert "polar" in app.get_field("Program").input_value()


def test_draw_fits_an_outline_from_the_default_brush(app):
    app.open_page("draw")
    app.get_field("Language").select_option("csg2d-sketch")
    box, mouse = app.page.locator("canvas").bounding_box(), app.page.mouse
    for index, (x, y) in enumerate([(90, 100), (320, 103), (318, 270), (92, 268), (90, 100)]):
        mouse.move(box["x"] + x, box["y"] + y, steps=3)
        if not index:
            mouse.down()
    mouse.up()
    app.click_button("Find its program")
    assert re.fullmatch(r"\(Quad [^()]*\)", app.get_field("Program").input_value())
    app.submit_text("Program", "(Quad 8 8 14 6.5 30)", "Draw the program")
    assert app.get_result().startswith("Drawn")


def click_cells(app, boards):
    """Click every cell at once, with no wait for the server."""
    labels = [f"Board {index}, column {x + 1}, row {z + 1}" for index, cells in enumerate(boards, 1) for x, z in cells]
    app.page.evaluate(
        "labels => labels.map(label => document.querySelector(`[aria-label='${label}']`).click())", labels
    )


def test_build_keeps_quick_clicks_and_every_structure(app, run):
    app.open_page("build")
    app.get_field("Instruction").fill("Build a mast of size 7")
    click_cells(app, [[(0, z) for z in range(size)] for size in (2, 3, 4)])
    app.submit_text("Name", "mast", "Learn from the boards")
    assert "def mast" in app.get_result() and app.get_field("Instruction").input_value() == "Build a mast of size 7"
    app.get_button("Example: arch").click()
    app.click_button("Keep my work")
    app.open_page("build")
    assert app.page.locator(".grid [aria-pressed=true]").count() == 9
    demonstrations = app.download_file("Download Demonstrations")
    app.get_button("Example: arch").click()
    app.click_button("Discard it")
    assert re.match("The library has: (mast, arch|arch, mast)", app.get_result(1)) and "16 blocks" in app.get_result(2)
    library, scene = app.download_file("Download Library"), app.download_file("Download Scene")
    assert "5 blocks" in run("concepts", "build", "a mast of size 5", "--library", library).stdout
    assert run("ask", scene, "How many blocks are there?").stdout.startswith("16")
    run("concepts", "learn", demonstrations, "-o", library := app.directory / "local.json")
    app.upload_files("Library", library)
    assert app.get_result(1).startswith("The library has: mast\n") and not app.get_result(2)
    app.upload_files("Table", EXAMPLES / "blocks.json")
    app.submit_text("Instruction", "Build a mast of size 2 using blue cubes", "Build")
    assert app.get_result(2).startswith("2 blocks") and app.download_file("Download Animation").stat().st_size


def test_build_keeps_a_name_with_a_colour_and_blames_the_wrong_board(app):
    app.open_page("build")
    click_cells(app, [[(0, z) for z in range(size)] for size in (2, 3, 4)])
    app.submit_text("Name", "red tower", "Learn from the boards")
    app.submit_text("Instruction", "Build a red tower of size 6", "Build")
    assert app.get_result(1).startswith("The library has: red tower") and app.get_result(2).startswith("6 blocks")
    click_cells(app, [[], [(0, 3), (0, 4)]])
    app.click_button("Learn from the boards")
    assert "which board 2 (size 3) contradicts" in app.get_result()


def test_plan_shows_a_world_before_any_goal_and_exchanges_files(app, run, tmp_path):
    app.open_page("plan")
    app.get_field("World").select_option("kitchen")
    app.wait_until_idle()
    assert "kettle_boiling(" in app.get_result(2) and "knob3" in app.page.locator(".annotated b").all_inner_texts()
    app.submit_text("Goal", "the kettle is boiling on burner2", "Plan")
    assert app.get_result(3).startswith("Error: did not understand")
    app.submit_text("Goal", "the kettle is boiling", "Plan")
    plan, problem = app.download_file("Download Plan"), app.download_file("Download Problem")
    model, task = app.download_directory("Download Model"), app.download_directory("task.json")
    assert json.loads(run("pddl", "plan", model, task, "--json").stdout)["plan"] == plan.read_text().splitlines()
    assert run("pddl", "plan", app.download_file("Download Domain"), problem).exit_code == 0
    for text in (plan.read_text(), run("pddl", "plan", model, task).stdout):
        app.submit_text("Steps", text, "Validate")
        assert re.match(r"The plan reaches the goal.*\(kettle_boiling", app.get_result(4), re.DOTALL)
    app.upload_files("Demonstrations", sorted((EXAMPLES / "delivery/traces").iterdir()))
    assert not app.get_field("Goal").input_value() and not any(map(app.get_result, range(5)))
    app.upload_files("Signature", EXAMPLES / "delivery/signature.pddl")
    app.click_button("Learn")
    app.upload_files("Task", EXAMPLES / "delivery/problem.pddl")
    app.upload_files("Model", app.download_file("Download Model"))
    app.click_button("Plan")
    assert app.get_result(3).startswith("A plan of")
    first_step = app.download_file("Download Plan").read_text().splitlines()[0]
    app.submit_text("Steps", f"{first_step}\n{first_step}", "Validate")
    assert app.get_result(4).startswith("Step 2") and app.page.locator("mark").text_content() == first_step


def test_predict_follows_the_chosen_rule_and_exchanges_files(app, run, tmp_path):
    app.open_page("predict")
    app.click_button("Example: team rule")
    app.page.locator(".toolbar button").evaluate_all("buttons => buttons.map(button => button.click())")
    app.wait_until_idle()
    assert re.match(r"Step 12: mean error 0\.\d", app.get_result(3))
    archive, model = app.download_file("Download Model"), app.download_directory("Download Model")
    run("dynamics", "record", "--rule", "team", "--episodes", 2, "-o", episodes := tmp_path / "test.h5")
    assert run("dynamics", "predict", model, episodes, "-o", tmp_path / "expected.h5").exit_code == 0
    app.get_field("Pushing rule").select_option("entity")
    expect(app.page.locator(".toolbar")).to_have_count(0, timeout=TIMEOUT_MILLISECONDS)
    app.upload_files("Model", archive)
    app.upload_files("Test episodes", episodes)
    app.click_button("Predict")
    predicted, expected = map(read_episodes, (app.download_file("Download Predicted"), tmp_path / "expected.h5"))
    assert np.array_equal(predicted[1].next_obs, expected[1].next_obs)


def test_predict_applies_edited_rules_and_plans_for_an_english_goal(app, tmp_path):
    stored = Path(__file__).parents[1] / "stored/dynamics-rules-v1"
    state = dynamics.load(stored).list_first_states(1)[0]
    write_picture(state.picture, tmp_path / "start.png")
    frames = np.array([state.picture, *state.render_rollout([0, 1, 2])])
    write_episodes([dynamics.Episode.of(frames[:-1], [0, 1, 2], frames[1:])], tmp_path / "test.h5")
    app.open_page("predict")
    app.upload_files("Directory for Model", stored)
    rules = app.get_field("Rules").input_value().replace("yellow square", "yellow key")
    app.submit_text("Rules", f"{rules}nonsense", "Apply the rules")
    assert app.page.locator("mark").text_content() == "nonsense"
    app.submit_text("Rules", rules, "Apply the rules")
    assert "yellow key" in str(dynamics.load(app.download_directory("Download Model")))
    app.upload_files("Start frame", tmp_path / "start.png")
    app.submit_text("Goal", "there is no key", "Plan")
    assert app.get_result(5).startswith("Actions: ")
    app.page.locator(".toolbar button").evaluate_all("buttons => buttons.slice(0, 3).map(button => button.click())")
    app.upload_files("Test episodes", tmp_path / "test.h5")
    assert app.get_result(3).startswith("Step 3")
    app.click_button("Predict")
    assert np.array_equal(read_episodes(app.download_file("Download Predicted"))[0].next_obs, frames[1:])


def test_uploaded_report_is_shown_without_its_scripts_and_a_scene_opens_on_its_page(app, run, tmp_path):
    scene, report = tmp_path / "scene.json", tmp_path / "report.html"
    run("see", Path(__file__).parents[1] / "stored/scene-v1.json", "-o", scene, "--report", report)
    script = "<script>document.body.id = parent.document.body.id = 'injected'</script>"
    report.write_text(report.read_text().replace("<h1>", f"{script}<h1>"))
    app.open_page("open")
    app.upload_files("File", report)
    expect(app.page.frame_locator("iframe").locator("h1")).to_be_visible()
    assert not any(frame.locator("#injected").count() for frame in app.page.frames)
    app.page.goto(app.page.locator("iframe").evaluate("frame => frame.src"))
    assert app.page.locator("h1").count() and not app.page.locator("#injected").count()
    app.open_page("open")
    app.upload_files("File", scene)
    app.get_button("Ask about it").click()
    expect(app.page.locator(".headline")).to_contain_text("Saw", timeout=TIMEOUT_MILLISECONDS)


def test_pages_fit_a_phone(app):
    app.page.set_viewport_size({"width": 360, "height": 740})
    for name in PAGES:
        app.open_page(name)
        assert app.page.evaluate("document.documentElement.scrollWidth") == 360, name


@pytest.fixture
def hub():
    """A stand-in for the model hub, which holds each request until `released` is set, and then fails."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.requested.set()
            server.released.wait()
            with suppress(OSError):
                self.send_error(503)

        do_GET = do_HEAD

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requested, server.released = threading.Event(), threading.Event()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.released.set()
        server.shutdown()


def test_stalled_download_blocks_nobody_and_its_failure_is_explained(app, hub, tmp_path):
    environment = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HUB_OFFLINE": "0"}
    environment |= {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_ETAG_TIMEOUT": "300"}
    with start_server(tmp_path, **environment) as app.address:
        app.open_page("check")
        app.upload_files("Image", EXAMPLES / "coffee.jpg")
        app.get_field("Prompt").fill("a cup")
        app.get_button("Repair").click()
        assert hub.requested.wait(TIMEOUT_MILLISECONDS / 1000)
        other = PageClient(app.address, "draw")
        other.set_value("program", "(Circle 3 4 8)")
        assert "Drawn from your program" in other.run_action("draw_program")["jobs"][0]["html"]
        app.page.reload()
        expect(app.page.get_by_role("status")).to_have_text("Checking the image", timeout=TIMEOUT_MILLISECONDS)
        app.upload_files("Image", EXAMPLES / "coffee.jpg")
        assert not app.get_result() and not app.get_button("Stop").count()
        app.get_button("Check").click()
        app.click_button("Stop")
        assert app.get_result() == "Stopped."
        hub.released.set()
        app.click_button("Check")
        assert re.fullmatch(
            r"Error: cannot download the model .*503.*: check the server's connection.*", app.get_result()
        )
        assert "--" not in app.get_result() and str(tmp_path) not in app.get_result()
