"""Downloading from a loopback model hub, and validating checkpoints."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from scenelogic.backends.hub import load_pretrained
from scenelogic.backends.weights import WeightsFormat
from scenelogic.errors import InputError, ModelError

NAME = "owner/model"
COMMIT = "a" * 40
LAYER_SIZES = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 2, "num_attention_heads": 1}


class HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        files, status = self.server.files, 200
        if "/tree/" in self.path:
            entries = [{"type": "file", "path": path, "size": len(data), "oid": "0"} for path, data in files.items()]
            content = json.dumps(entries).encode()
        elif self.path.startswith("/api/"):
            content = json.dumps({"id": NAME, "sha": COMMIT}).encode()
        else:
            path = self.path.split("/", 5)[-1]
            status, content = (200, files[path]) if path in files and path not in self.server.forbidden else (403, b"")
        self.send_response(status)
        self.send_header("content-length", len(content))
        self.send_header("etag", hashlib.sha1(content).hexdigest())
        self.send_header("x-repo-commit", COMMIT)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    do_HEAD = do_GET

    def log_message(self, *args):
        pass


@pytest.fixture
def checkpoint(tmp_path):
    directory = tmp_path / "checkpoint"
    config = transformers.Qwen2Config(vocab_size=8, num_key_value_heads=1, **LAYER_SIZES)
    transformers.Qwen2ForCausalLM(config).save_pretrained(directory)
    transformers.Qwen2Tokenizer(vocab={"a": 0, "b": 1, "ab": 2}, merges=[("a", "b")]).save_pretrained(directory)
    return directory


def read_files(directory):
    return {str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def hub(checkpoint, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.files, server.requests, server.forbidden = read_files(checkpoint), [], set()
        url = f"http://127.0.0.1:{server.server_port}"
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", url)
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_download_reports_progress_once_and_skips_unused_files(hub, capfd):
    unused = ["pytorch_model.bin", "model.fp16.safetensors", "onnx/model.safetensors", "README.md"]
    hub.files |= dict.fromkeys(unused, b"unused")
    load_pretrained(transformers.AutoConfig, NAME)
    assert not any("safetensors" in path for path in hub.requests)
    capfd.readouterr()
    load_pretrained(transformers.AutoModelForCausalLM, NAME)
    stdout, stderr = capfd.readouterr()
    assert not stdout
    assert f"Downloading {NAME} (weights, {len(hub.files['model.safetensors']) / 1000:.2f}kB)" in stderr
    assert "100%" in stderr
    assert not [path for path in hub.requests if path.endswith(tuple(unused))]
    hub.requests.clear()
    for loader_class in (transformers.AutoConfig, transformers.AutoTokenizer, transformers.AutoModelForCausalLM):
        load_pretrained(loader_class, NAME)
    assert capfd.readouterr() == ("", "")
    assert not hub.requests


def test_failed_download_gives_next_step_and_resumes(hub):
    hub.forbidden = {"tokenizer_config.json"}
    with pytest.raises(ModelError, match=r"cannot download the model owner/model") as raised:
        load_pretrained(transformers.AutoTokenizer, NAME)
    assert raised.value.exit_status == 3
    hub.forbidden, hub.requests = set(), []
    load_pretrained(transformers.AutoTokenizer, NAME)
    assert any(path.endswith("tokenizer_config.json") for path in hub.requests)


def test_tokenizer_is_downloaded_when_only_config_is_cached(hub):
    transformers.AutoConfig.from_pretrained(NAME)
    assert load_pretrained(transformers.AutoTokenizer, NAME).encode("aba") == [2, 0]


def test_directory_without_tokenizer_files_is_rejected(checkpoint):
    (checkpoint / "tokenizer.json").unlink()
    with pytest.raises(ModelError, match="no tokenizer files"):
        load_pretrained(transformers.AutoTokenizer, str(checkpoint))


def test_pipeline_download_selects_component_files(hub, tmp_path):
    diffusers = pytest.importorskip("diffusers")
    blocks = {"down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"], "block_out_channels": [32]}
    diffusers.DDPMPipeline(diffusers.UNet2DModel(**blocks), diffusers.DDPMScheduler()).save_pretrained(tmp_path / "p")
    unused = ["model.safetensors", "unet/diffusion_pytorch_model.fp16.safetensors", "extra/model.safetensors"]
    hub.files = read_files(tmp_path / "p") | dict.fromkeys(unused, b"unused")
    assert isinstance(load_pretrained(diffusers.DiffusionPipeline, NAME), diffusers.DDPMPipeline)
    assert not [path for path in hub.requests for file in unused if path.endswith(f"{COMMIT}/{file}")]


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
def test_non_finite_weight_is_rejected(checkpoint, value):
    weights = load_file(checkpoint / "model.safetensors")
    weights["model.layers.1.mlp.up_proj.weight"][3, 5] = value
    save_file(weights, checkpoint / "model.safetensors")
    with pytest.raises(ModelError, match=r"up_proj\.weight are not all finite"):
        load_pretrained(transformers.AutoModelForCausalLM, str(checkpoint))


@pytest.mark.parametrize("loader_class", [transformers.AutoModel, transformers.AutoModelForImageClassification])
@pytest.mark.parametrize("saved_class", [transformers.ViTModel, transformers.ViTForImageClassification])
@pytest.mark.parametrize("change", [{"num_hidden_layers": 1}, {"qkv_bias": False}])
def test_config_that_drops_weights_is_rejected(tmp_path, loader_class, saved_class, change):
    saved_class(transformers.ViTConfig(image_size=16, **LAYER_SIZES)).save_pretrained(tmp_path)
    load_pretrained(transformers.AutoModel, str(tmp_path))
    config_path = tmp_path / "config.json"
    config_path.write_text(json.dumps(json.loads(config_path.read_text()) | change))
    with pytest.raises(ModelError, match=r"leaves weights unused|no weights for classifier"):
        load_pretrained(loader_class, str(tmp_path))


@pytest.mark.parametrize(
    ("tower_class", "section"),
    [(transformers.SiglipVisionModel, "vision_config"), (transformers.SiglipTextModel, "text_config")],
)
def test_one_tower_loads_and_is_validated(tmp_path, tower_class, section):
    config = transformers.SiglipConfig(text_config=dict(LAYER_SIZES), vision_config=dict(LAYER_SIZES))
    transformers.SiglipModel(config).save_pretrained(tmp_path)
    assert isinstance(load_pretrained(tower_class, str(tmp_path)), tower_class)
    getattr(config, section).num_hidden_layers = 1
    config.save_pretrained(tmp_path)
    with pytest.raises(ModelError, match="leaves weights unused"):
        load_pretrained(tower_class, str(tmp_path))


def test_non_finite_batch_norm_statistics_are_rejected(tmp_path):
    network, weights_format = torch.nn.BatchNorm1d(2), WeightsFormat("test", "1", "test weights", "train")
    network.running_var[0] = torch.nan
    weights_format.save(tmp_path / "weights.safetensors", network, {})
    with pytest.raises(InputError, match="not finite"):
        weights_format.read(tmp_path / "weights.safetensors").network(lambda: torch.nn.BatchNorm1d(2))
