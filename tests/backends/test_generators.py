"""The Generator and Editor contracts, on real pipelines with tiny random weights and on a loopback server."""

import base64
import email
import io
import json
import re
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import diffusers
import numpy as np
import pytest
import torch
import transformers
from PIL import Image, ImageOps

from scenelogic.api import Options, factories
from scenelogic.backends.editing import Edit
from scenelogic.backends.pipelines import DiffusersModel, load_pipeline
from scenelogic.backends.pixedit import PixEdit
from scenelogic.backends.server_images import ServerImages
from scenelogic.errors import InputError, ModelError
from scenelogic.evaluation.pixedit import WORDS
from scenelogic.evaluation.tiny_pixart import write_tiny_pixart
from scenelogic.formats.pictures import encode_image

CPU = torch.device("cpu")
SIDE = 64
KEY = "sk-test-0123456789"
IMAGE = np.random.default_rng(0).integers(256, size=(37, 44, 3), dtype=np.uint8)
RED, BLUE = Edit("recolor", "make the object red"), Edit("recolor", "make the object blue")

# Tiny pipelines


def build_tokenizer():
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = Tokenizer(models.WordLevel({word: index for index, word in enumerate(["?", *WORDS])}, "?"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    template = "{{ messages[0].content }}"
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="?", model_max_length=8, chat_template=template
    )


def build_clip():
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    return transformers.CLIPTextModel(transformers.CLIPTextConfig(vocab_size=32, eos_token_id=2, **sizes))


def build_autoencoder(kind=diffusers.AutoencoderKL, **options):
    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 3, "up_block_types": ["UpDecoderBlock2D"] * 3}
    return kind(
        block_out_channels=[4] * 3, norm_num_groups=1, layers_per_block=1, latent_channels=4, **blocks, **options
    )


def build_stable_diffusion(kind, channels):
    unet = diffusers.UNet2DConditionModel(
        sample_size=8,
        in_channels=channels,
        down_block_types=["CrossAttnDownBlock2D"],
        up_block_types=["CrossAttnUpBlock2D"],
        block_out_channels=[8],
        layers_per_block=1,
        norm_num_groups=1,
        cross_attention_dim=8,
        attention_head_dim=2,
    )
    scheduler = diffusers.DDIMScheduler(steps_offset=1, clip_sample=False)
    return kind(
        build_autoencoder(), build_clip(), build_tokenizer(), unet, scheduler, None, None, requires_safety_checker=False
    )


FLUX = {"in_channels": 16, "num_layers": 1, "num_single_layers": 1, "attention_head_dim": 16, "num_attention_heads": 1}


def build_klein():
    sizes = {"hidden_size": 8, "intermediate_size": 8, "head_dim": 8, "num_attention_heads": 1}
    # The pipeline reads layers 9, 18 and 27.
    text = transformers.Qwen3Config(vocab_size=32, num_hidden_layers=28, num_key_value_heads=1, **sizes)
    return diffusers.Flux2KleinPipeline(
        diffusers.FlowMatchEulerDiscreteScheduler(),
        build_autoencoder(diffusers.AutoencoderKLFlux2),
        transformers.Qwen3ForCausalLM(text),
        build_tokenizer(),
        diffusers.Flux2Transformer2DModel(
            joint_attention_dim=24, axes_dims_rope=[4] * 4, guidance_embeds=False, **FLUX
        ),
        is_distilled=True,
    )


@pytest.fixture(scope="module")
def pipeline_root(tmp_path_factory):
    root = tmp_path_factory.mktemp("pipelines")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        build_stable_diffusion(diffusers.StableDiffusionPipeline, 4).save_pretrained(root / "sd")
        build_stable_diffusion(diffusers.StableDiffusionInstructPix2PixPipeline, 8).save_pretrained(root / "pix2pix")
        build_klein().save_pretrained(root / "klein")
    write_tiny_pixart(root / "checkpoint", WORDS)
    shutil.copy(Path(__file__).parents[1] / "stored" / "pixedit.safetensors", root)
    return root


def load_model(directory, **options):
    return DiffusersModel(str(directory), CPU, **{"steps": 2, "size": 32} | options)


# A server


class ImageHandler(BaseHTTPRequestHandler):
    """OpenAI's two image routes. The prompt's last word is the color that fills a new image or tints an edit."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        kind = self.headers.get_content_type()
        if (self.path, kind) == ("/v1/images/generations", "application/json"):
            fields = json.loads(body)
        elif (self.path, kind) == ("/v1/images/edits", "multipart/form-data"):
            form = email.message_from_bytes(f"content-type: {self.headers['content-type']}\n\n".encode() + body)
            parts = {part.get_param("name", header="content-disposition"): part for part in form.get_payload()}
            fields = {name: part.get_payload(decode=True) for name, part in parts.items()}
            fields = {name: value if parts[name].get_filename() else value.decode() for name, value in fields.items()}
        else:
            return self.send_api_error(404, "Unknown request URL.")
        self.server.requests.append(fields)
        if self.headers["authorization"] != f"Bearer {KEY}":
            return self.send_api_error(401, f"Incorrect API key provided: {self.headers['authorization']}")
        if self.server.script:
            return self.send_body(*self.server.script.pop(0))
        if fields["model"] == "gpt-image" and (names := fields.keys() & {"seed", "num_inference_steps"}):
            return self.send_api_error(400, f"Unknown parameter: '{min(names)}'.", min(names))
        if fields["model"] not in ("painter", "gpt-image"):
            return self.send_api_error(404, "The model does not exist.", "model")
        if fields["model"] == "gpt-image" and "response_format" in fields:
            return self.send_api_error(400, "Unknown parameter: 'response_format'.", "response_format")
        if fields.get("size", "64x64") not in ("32x32", "64x64"):
            return self.send_api_error(400, "Invalid size.", "size")
        size, color = [int(side) for side in fields.get("size", "64x64").split("x")], fields["prompt"].split()[-1]
        image = Image.new("RGB", size, color)
        if "image" in fields:
            source = Image.open(io.BytesIO(fields["image"]), formats=["PNG"])
            image = ImageOps.colorize(source.convert("L").resize(size), "black", color)
        return self.send_body(200, {"created": 1, "data": [{"b64_json": encode_base64(np.array(image))}]})

    def do_GET(self):
        if self.path == "/v1/models" and self.server.model_id:
            return self.send_body(200, {"data": [{"id": self.server.model_id, "object": "model"}]})
        if ".png" not in self.path:
            return self.send_api_error(404, "Unknown request URL.")
        self.server.requests.append({"path": self.path, "key": self.headers["authorization"]})
        return self.send_body(200, encode_image(IMAGE, "PNG"), "image/png")

    def do_HEAD(self):
        self.server.requests.append({"path": self.path})
        self.send_body(404, b"")

    def send_api_error(self, status, message, param=None):
        self.send_body(status, {"error": {"message": message, "type": "invalid_request_error", "param": param}})

    def send_body(self, status, body, kind="application/json"):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"content-type": kind, "content-length": len(content), "retry-after-ms": 1}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *args):
        pass


def encode_base64(image):
    return base64.b64encode(encode_image(image, "PNG")).decode()


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), ImageHandler) as http_server:
        http_server.model_id = None
        http_server.script, http_server.requests, http_server.url = (
            [],
            [],
            f"http://127.0.0.1:{http_server.server_port}/v1",
        )
        threading.Thread(target=http_server.serve_forever, args=(0.01,), daemon=True).start()
        yield http_server
        http_server.shutdown()


other_server = server


def create_client(server, model="painter", **options):
    return ServerImages(server.url, model, **{"api_key": KEY} | options)


# The contracts


@pytest.fixture
def model(request, pipeline_root, server):
    if request.param == "server":
        return create_client(server, size=SIDE)
    if request.param == "pixedit":
        return PixEdit(pipeline_root / "pixedit.safetensors", CPU, steps=2)
    return load_model(pipeline_root / request.param, size=SIDE)


@pytest.mark.parametrize("model", ["sd", "klein", "server"], indirect=True)
def test_generator_contract(model):
    state = torch.get_rng_state()
    image = model.generate("red", seed=1)
    assert (image.shape, image.dtype) == ((SIDE, SIDE, 3), np.uint8)
    assert np.array_equal(image, model.generate("red", seed=1))
    assert not np.array_equal(image, model.generate("blue", seed=1))
    assert isinstance(model, ServerImages) or not np.array_equal(image, model.generate("red", seed=2))
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("model", ["pix2pix", "klein", "pixedit", "server"], indirect=True)
def test_editor_contract(model):
    source = IMAGE.copy()
    edited = model.edit(source, RED, seed=1)
    assert (edited.shape, edited.dtype) == (IMAGE.shape, np.uint8)
    assert np.array_equal(source, IMAGE)
    assert np.array_equal(edited, model.edit(source, RED, seed=1))
    assert not np.array_equal(edited, model.edit(source, BLUE, seed=1))
    assert not np.array_equal(edited, model.edit(source // 4, RED, seed=1))


# Pipelines


def test_unsuitable_pipeline_is_named_in_error(pipeline_root):
    with pytest.raises(InputError, match="StableDiffusionPipeline, which takes no image"):
        load_model(pipeline_root / "sd").edit(IMAGE, RED)
    with pytest.raises(ModelError, match="may only edit images"):
        load_model(pipeline_root / "pix2pix").generate("red")
    with pytest.raises(InputError, match=r"no model_index\.json"):
        load_model(pipeline_root).generate("red")
    with pytest.raises(ModelError, match="divisible by 8"):
        load_model(pipeline_root / "sd", size=30).generate("red")


def test_pickled_weights_and_custom_code_are_rejected(pipeline_root, tmp_path):
    build_stable_diffusion(diffusers.StableDiffusionPipeline, 4).save_pretrained(
        tmp_path / "old", safe_serialization=False
    )
    with pytest.raises(ModelError, match="safetensors"):
        load_model(tmp_path / "old").generate("red")
    custom = shutil.copytree(pipeline_root / "sd", tmp_path / "custom")
    index = json.loads((custom / "model_index.json").read_text())
    (custom / "model_index.json").write_text(json.dumps(index | {"_class_name": ["own", "OwnPipeline"]}))
    (custom / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    with pytest.raises(ModelError, match="custom code"):
        load_model(custom).generate("red")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("FluxKontextPipeline", {"width": 1120, "height": 928, "max_area": 1120 * 928, "guidance_scale": 2}),
        ("QwenImageEditPlusPipeline", {"width": 1120, "height": 928, "true_cfg_scale": 2, "negative_prompt": " "}),
    ],
)
def test_editor_arguments_match_pipeline_signature(kind, expected):
    """Both scale their input to a megapixel, which is too slow to run here even with tiny weights."""
    real, calls = getattr(diffusers, kind), []

    class Recorder:
        config, default_sample_size, vae_scale_factor = {}, 128, 8

        def __call__(self, **arguments):
            calls.append(arguments)
            return diffusers.ImagePipelineOutput(np.zeros((1, 8, 8, 3)))

        __call__.__wrapped__ = real.__call__

    model = DiffusersModel(kind, CPU, guidance=2)
    model._pipeline = Recorder()
    model.edit(IMAGE, RED)
    assert calls[0].pop("image").size == (1120, 928)
    assert calls[0].pop("generator").initial_seed() == 0
    assert calls[0] == expected | {"prompt": RED.instruction, "output_type": "np"}


@pytest.mark.parametrize(
    ("class_name", "is_distilled", "expected"),
    [("Flux2KleinPipeline", True, (4, 1)), ("Krea2Pipeline", True, (8, 0)), ("Krea2Pipeline", False, (None, None))],
)
def test_distilled_pipeline_gets_its_own_defaults(class_name, is_distilled, expected):
    arguments = {}

    def record_call(self, **kwargs):
        arguments.update(kwargs)
        return diffusers.ImagePipelineOutput(np.zeros((1, 8, 8, 3)))

    record_call.__wrapped__ = getattr(diffusers, class_name).__call__
    model = DiffusersModel(class_name, CPU)
    model._pipeline = type(class_name, (), {"__call__": record_call, "config": {"is_distilled": is_distilled}})()
    model.generate("red")
    assert (arguments.get("num_inference_steps"), arguments.get("guidance_scale")) == expected


def test_hub_name_loads_from_cache_or_is_requested_once(pipeline_root, server, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", server.url)
    monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", server.url + "/{repo_id}/{filename}")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    cached, revision = tmp_path / "models--owner--tiny", "0" * 40
    shutil.copytree(pipeline_root / "sd", cached / "snapshots" / revision)
    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text(revision)
    assert isinstance(load_pipeline("owner/tiny"), diffusers.StableDiffusionPipeline)
    with pytest.raises(ModelError, match=r"HTTP 404.*check its name"):
        load_pipeline("owner/other")
    assert server.requests == [{"path": "/v1/owner/other/model_index.json"}]


def test_missing_extra_is_named_in_error(pipeline_root, monkeypatch):
    monkeypatch.setitem(sys.modules, "diffusers", None)
    with pytest.raises(ModelError, match=r"scenelogic\[diffusers\]"):
        load_model(pipeline_root / "sd").generate("red")


# Servers


def test_rejected_response_format_is_dropped(server):
    images = create_client(server, "gpt-image")
    assert images.edit(IMAGE, RED).shape == IMAGE.shape
    assert (images.generate("blue") == (0, 0, 255)).all()
    assert not server.requests[-1].keys() & {"response_format", "seed"}
    assert sum("prompt" in request and "image" not in request for request in server.requests) == 1


def test_server_receives_seed_steps_guidance_and_size(server, monkeypatch):
    monkeypatch.setenv("SCENELOGIC_IMAGE_API_KEY", KEY)
    images = factories.get_generator(
        Options(generator="painter", image_server=server.url, steps=9, guidance=0.0, size=64)
    )
    images.generate("red", seed=5)
    images.edit(np.zeros((50, 200, 3), np.uint8), RED, seed=6)
    keys = ("seed", "num_inference_steps", "guidance_scale", "size")
    assert [[request[key] for key in keys] for request in server.requests] == [
        [5, 9, 0.0, "64x64"],
        ["6", "9", "0.0", "128x32"],
        ["6", "9", "0.0", "64x64"],
    ]
    assert server.requests[0]["prompt"] == "red"


def test_rejected_steps_are_an_error(server):
    with pytest.raises(ModelError, match=r"num_inference_steps.*--steps"):
        create_client(server, "gpt-image", steps=9).generate("red")


def test_sd_cpp_receives_settings_in_its_prompt_tag(server):
    server.model_id, server.script = "sd-cpp-local", [(200, {"data": [{"b64_json": encode_base64(IMAGE)}]})] * 2
    create_client(server).generate('red <sd_cpp_extra_args>{"seed": 42}</sd_cpp_extra_args>', seed=1)
    create_client(server, steps=9, guidance=2.5).edit(IMAGE, RED, seed=2)
    tags = [re.search("<sd_cpp_extra_args>(.*?)</sd_cpp_extra_args>", request["prompt"]) for request in server.requests]
    assert [json.loads(tag[1]) for tag in tags] == [
        {"seed": 1},
        {"seed": 2, "sample_params": {"sample_steps": 9, "guidance": {"txt_cfg": 2.5}}},
    ]


def test_transient_error_is_retried_with_complete_image(server):
    server.script = [(503, {}), (429, {})]
    create_client(server).edit(IMAGE, RED)
    assert [request["image"] for request in server.requests] == [encode_image(IMAGE, "PNG")] * 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"api_key": "sk-wrong"}, r"HTTP 401.*\[key\].*SCENELOGIC_IMAGE_API_KEY"),
        ({"model": "other"}, "HTTP 404.*serves other"),
        ({"size": 100}, "HTTP 400: Invalid size"),
    ],
)
def test_http_error_gives_remedy(server, options, message):
    with pytest.raises(ModelError, match=message):
        create_client(server, **options).generate("red")


@pytest.mark.parametrize(
    "body",
    [
        b"<html>",
        [],
        {"data": []},
        {"data": [{}]},
        {"data": [{"b64_json": 3}]},
        {"data": [{"b64_json": "bm90IGEgcGljdHVyZQ=="}]},
        {"data": [{"b64_json": encode_base64(IMAGE)[:400]}]},
    ],
    ids=lambda body: str(body)[:30],
)
def test_response_without_image_raises_model_error(server, body):
    server.script = [(200, body)]
    with pytest.raises(ModelError, match="did not send an image"):
        create_client(server).generate("red")


def test_only_same_origin_url_is_downloaded(server, other_server):
    links = [f"{server.url}/1.png?sig=a", "/files/2.png", "data:image/png;base64," + encode_base64(IMAGE)]
    server.script = [(200, {"data": [{"url": url}]}) for url in (*links, f"{other_server.url}/1.png?sig=secret")]
    for _ in links:
        assert np.array_equal(create_client(server).generate("red"), IMAGE)
    assert [request["path"] for request in server.requests if "path" in request] == ["/v1/1.png?sig=a", "/files/2.png"]
    with pytest.raises(ModelError, match=f"{other_server.server_port}', which you did not name") as caught:
        create_client(server).generate("red")
    assert "secret" not in str(caught.value)
    assert not other_server.requests


# Through the command line


def test_repair_accepts_each_editor_type(run, demo, pipeline_root, server, tmp_path, monkeypatch):
    monkeypatch.setenv("SCENELOGIC_IMAGE_API_KEY", KEY)
    command = ["repair", demo, "a red cylinder", "-o", tmp_path / "out.png", "--budget", 1, "--json", "--editor"]
    for editor in (
        [pipeline_root / "pix2pix", "--steps", 2, "--size", 32],
        [pipeline_root / "pixedit.safetensors", "--steps", 2],
        ["painter", "--image-server", server.url],
    ):
        # None of these editors improves the image, so each edit is reverted.
        assert [step["outcome"] for step in json.loads(run(*command, *editor).stdout)["steps"]] == ["undone"]
    assert server.requests[0]["prompt"].endswith("cylinder red")
    assert run(*command, "no-such-model", "--image-server", server.url).exit_code == 3


def test_generate_accepts_pipeline_directory(run, pipeline_root, tmp_path):
    options = ["--steps", 2, "--size", 32, "--best-of", 2, "--budget", 0, "--perceiver", "tabletop", "--json"]
    result = run("generate", "five cubes", "-o", tmp_path / "out.png", "--generator", pipeline_root / "sd", *options)
    assert (result.exit_code, json.loads(result.stdout)["pictures_made"]) == (1, 2)
    assert Image.open(tmp_path / "out.png").size == (32, 32)
