"""Networks built from a checkpoint's files, compared with transformers' implementations."""

import json
import subprocess
import sys

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from safetensors.torch import load_file, save_file

from scenelogic.backends import downloads
from scenelogic.backends.checkpoint import load_checkpoint
from scenelogic.backends.hub import load_pretrained, read_model_config
from scenelogic.backends.siglip import Siglip
from scenelogic.backends.smolvlm import is_smolvlm
from scenelogic.errors import ModelError
from scenelogic.perception.photo.detector_names import DEFAULT_DETECTOR
from scenelogic.perception.photo.detr_network import DetrNetwork, supports_config

CPU = torch.device("cpu")
IMAGE = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
# No width is a multiple of 64, so no layer is quantized.
LAYER_SIZES = {"hidden_size": 24, "intermediate_size": 40, "num_hidden_layers": 2, "num_attention_heads": 2}
WORDS = ["<pad>", "<eos>", "a", "red", "cube"]
# A processor with native bfloat16 computes in it.
TOLERANCE = 1e-4 if not any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16"))) else 0.05


def save_siglip(directory, **options):
    torch.manual_seed(0)
    text = {**LAYER_SIZES, "vocab_size": len(WORDS), "max_position_embeddings": 4, "projection_size": 24}
    config = transformers.SiglipConfig(text_config=text, vision_config={**LAYER_SIZES, "image_size": 32})
    model = transformers.SiglipModel(config).bfloat16().float().eval().requires_grad_(False)
    model.save_pretrained(directory, **options)
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: WORDS.index(word) for word in WORDS}))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing("$A <eos>", special_tokens=[("<eos>", 1)])
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>").save_pretrained(directory)
    return model


@pytest.mark.parametrize("max_shard_size", ["1GB", "20KB"])
def test_siglip_matches_transformers(tmp_path, max_shard_size):
    reference, siglip = save_siglip(tmp_path, max_shard_size=max_shard_size), Siglip(str(tmp_path), CPU)
    pixels = torch.from_numpy(IMAGE).permute(2, 0, 1)[None] / 127.5 - 1
    expected = reference(input_ids=torch.tensor([[3, 4, 1, 0], [2, 3, 3, 1]]), pixel_values=pixels)
    embeddings = [siglip.embed_text(text) for text in ("Red cube", "a red red red cube")]
    assert np.allclose(embeddings, expected.text_embeds, atol=TOLERANCE)
    assert np.allclose(siglip.embed_image(IMAGE), expected.image_embeds[0], atol=TOLERANCE)
    pooled = reference.vision_model.head(expected.vision_model_output.last_hidden_state[0][:, None])
    expected_patches = torch.nn.functional.normalize(pooled).view(2, 2, -1)
    assert np.allclose(siglip.embed_patches(IMAGE), expected_patches, atol=TOLERANCE)


@pytest.mark.parametrize("key", ["encoder.layers.1.mlp.fc1.weight", "embeddings.token_embedding.weight"])
@pytest.mark.parametrize("value", [torch.nan, -torch.inf])
def test_non_finite_weight_is_rejected(tmp_path, key, value):
    save_siglip(tmp_path)
    weights = load_file(tmp_path / "model.safetensors")
    weights[f"text_model.{key}"][3, 5] = value
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(ModelError, match=f"{key} are not all finite"):
        Siglip(str(tmp_path), CPU).embed_text("red")


@pytest.mark.parametrize(("layer_count", "cause"), [(1, "leaves weights unused"), (3, "has no weights for")])
def test_wrong_layer_count_is_rejected(tmp_path, layer_count, cause):
    save_siglip(tmp_path)
    config = read_model_config(str(tmp_path))
    config["vision_config"]["num_hidden_layers"] = layer_count
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(ModelError, match=cause):
        Siglip(str(tmp_path), CPU).embed_image(IMAGE)


@pytest.mark.parametrize("file_name", ["config.json", "model.safetensors", "tokenizer.json"])
def test_truncated_file_is_rejected(tmp_path, file_name):
    save_siglip(tmp_path)
    (tmp_path / file_name).write_bytes((tmp_path / file_name).read_bytes()[:-20])
    with pytest.raises(ModelError, match="cannot load the model"):
        Siglip(str(tmp_path), CPU).embed_text("red")


@pytest.mark.parametrize("dtype", [torch.int8, torch.float8_e4m3fn])
def test_quantized_weight_is_rejected(tmp_path, dtype):
    save_file({"layer.weight": torch.ones(4, 4).to(dtype)}, tmp_path / "model.safetensors")
    with pytest.raises(ModelError, match=f"are quantized to {dtype}"):
        load_checkpoint(str(tmp_path), CPU, torch.float32, lambda checkpoint: checkpoint.load_quantized_linear("layer"))


@pytest.mark.parametrize(
    ("is_supported", "config"),
    [
        (is_smolvlm, {"model_type": "smolvlm", "text_config": {"model_type": "llama"}}),
        (supports_config, {"model_type": "detr", "backbone": "resnet50"}),
    ],
)
def test_quantized_model_is_left_to_transformers(is_supported, config):
    assert is_supported(config)
    assert not is_supported(config | {"quantization_config": {"quant_method": "bitsandbytes"}})


def test_stale_shard_index_is_ignored(tmp_path):
    save_siglip(tmp_path, max_shard_size="20KB")
    expected = Siglip(str(tmp_path), CPU).embed_image(IMAGE)
    save_siglip(tmp_path)
    assert np.array_equal(Siglip(str(tmp_path), CPU).embed_image(IMAGE), expected)


def test_full_device_is_reported_without_a_download(tmp_path, monkeypatch):
    def exhaust_memory(checkpoint):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(downloads, "find_snapshot", lambda *args, **kwargs: tmp_path)
    monkeypatch.setattr(downloads, "download_snapshot", lambda *args, **kwargs: pytest.fail("a download started"))
    with pytest.raises(ModelError, match=r"^owner/model ran out of memory"):
        load_checkpoint("owner/model", CPU, torch.float32, exhaust_memory)


def test_resaved_detr_matches_transformers(tmp_path):
    reference = load_pretrained(transformers.AutoModelForObjectDetection, DEFAULT_DETECTOR)
    reference.save_pretrained(tmp_path)
    config = read_model_config(str(tmp_path))
    assert supports_config(config) and not supports_config(config | {"dilation": True})
    network = load_checkpoint(str(tmp_path), CPU, torch.float32, lambda checkpoint: DetrNetwork(checkpoint, config))
    pixels = torch.randn(1, 3, 64, 96, generator=torch.Generator().manual_seed(0))
    with torch.inference_mode():
        queries, expected = network.compute_queries(pixels), reference(pixel_values=pixels)
        assert torch.allclose(network.predict_classes(queries), expected.logits.softmax(-1), atol=10 * TOLERANCE)
        assert torch.allclose(network.predict_boxes(queries), expected.pred_boxes, atol=10 * TOLERANCE)


def test_default_architectures_do_not_import_transformers(tmp_path):
    save_siglip(tmp_path)
    script = """
import sys, torch
from scenelogic.backends import siglip, smolvlm
from scenelogic.perception.photo import detector_names, perceiver
siglip.Siglip(sys.argv[1], torch.device("cpu")).embed_text("red")
perceiver.PhotoPerceiver(detector_names.DEFAULT_DETECTOR, torch.device("cpu"))
assert not {"transformers", "timm", "torch._dynamo"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
