"""Runs SmolVLM with one key-value cache for each image, which all questions about that image share."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from scenelogic.backends.answer_search import NextToken, Tokens
from scenelogic.backends.checkpoint import Checkpoint, load_checkpoint
from scenelogic.backends.encoders import ENCODER_DEFAULTS, GELU_APPROXIMATIONS, VisionEncoder
from scenelogic.backends.hub import read_model_config
from scenelogic.backends.precision import enable_autocast
from scenelogic.backends.quantization import Layer, get_activation_type
from scenelogic.backends.token_merging import run_merged_layers
from scenelogic.backends.tokenizer import escape_special_tokens, load_tokenizer
from scenelogic.backends.views import hash_image
from scenelogic.formats.pictures import ImageArray

_MAX_CACHED_IMAGES = 16
# config.json omits the values that equal these.
_VISION_DEFAULTS = ENCODER_DEFAULTS | {"num_attention_heads": 16, "image_size": 224}
_TEXT_DEFAULTS = {
    **{"hidden_size": 4096, "num_hidden_layers": 32, "num_attention_heads": 32},
    **{"hidden_act": "silu", "rms_norm_eps": 1e-6, "rope_theta": 10_000},
}
_DECODER = "model.text_model"

# The keys and the values of one layer, as (head, token, channel).
type KV = tuple[Tensor, Tensor]


def is_smolvlm(config: dict[str, Any]) -> bool:
    """Return whether `SmolVlm` implements the architecture that config.json describes."""
    if config.get("model_type") not in ("smolvlm", "idefics3") or config.get("quantization_config"):
        return False
    vision, text = _get_tower_configs(config)
    is_llama = text.get("model_type") == "llama" and text["hidden_act"] == "silu"
    is_scaled = text.get("rope_scaling") or text.get("rope_type", "default") != "default"
    return is_llama and not is_scaled and vision["hidden_act"] in GELU_APPROXIMATIONS


def _get_tower_configs(config: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    text = _TEXT_DEFAULTS | config.get("text_config", {})
    return _VISION_DEFAULTS | config.get("vision_config", {}), text | (text.get("rope_parameters") or {})


class SmolVlm:
    """Reads each image as one tile, merging similar patches. Its decoder has fused projections and a reusable cache."""

    def __init__(self, name: str, device: torch.device) -> None:
        self._device = device
        self.tokenizer = load_tokenizer(name)
        load_checkpoint(name, device, get_activation_type(device), partial(self._load_layers, read_model_config(name)))
        self._prefixes: OrderedDict[bytes, list[KV]] = OrderedDict()
        self._lock = threading.Lock()

    def _load_layers(self, config: dict[str, Any], checkpoint: Checkpoint) -> None:
        vision, text = _get_tower_configs(config)
        self._vision = VisionEncoder(checkpoint, "model.vision_model", vision)
        self._shuffle_factor = config.get("scale_factor", 2)
        self._connector = checkpoint.load_quantized_linear("model.connector.modality_projection.proj")
        self._embedding = checkpoint.map_embedding(f"{_DECODER}.embed_tokens")
        prefixes = checkpoint.list_layers(f"{_DECODER}.layers", text["num_hidden_layers"])
        self._layers = [_DecoderLayer(checkpoint, prefix, text) for prefix in prefixes]
        self._norm = _load_rms_norm(checkpoint, f"{_DECODER}.norm", text)
        is_tied = config.get("tie_word_embeddings") and not checkpoint.has_tensor("lm_head.weight")
        self._head = checkpoint.load_quantized_linear(f"{_DECODER}.embed_tokens" if is_tied else "lm_head")
        head_size = self._layers[0].head_size
        self._frequencies = (1 / text["rope_theta"] ** (torch.arange(0, head_size, 2) / head_size)).to(self._device)

    def read_prompts(self, image: ImageArray, prompts: Sequence[tuple[str, str]]) -> list[NextToken]:
        """Run each (question, start of the answer) in one pass, and return the functions that continue them."""
        sequences = []
        for question, answer_start in prompts:
            text = f"{escape_special_tokens(question, self.tokenizer)}<end_of_utterance>\nAssistant:"
            text += escape_special_tokens(f" {answer_start}".rstrip(), self.tokenizer)
            sequences.append(self._embed_text(text)[None])
        return [
            partial(self._predict_next_tokens, *state)
            for state in self._run_decoder(sequences, self._get_prefix(image))
        ]

    def _predict_next_tokens(self, hidden: Tensor, cache: list[KV], continuations: Sequence[Tokens]) -> Tensor:
        if continuations[0]:
            [(hidden, _)] = self._run_decoder([self._embedding(continuations)], cache)
        logits = self._head(self._norm(hidden))
        return logits.float().softmax(-1).cpu()

    def _get_prefix(self, image: ImageArray) -> list[KV]:
        key = hash_image(image)
        with self._lock:
            prefix = self._prefixes.pop(key, None) or self._encode_image(image)
            self._prefixes[key] = prefix
            if len(self._prefixes) > _MAX_CACHED_IMAGES:
                self._prefixes.popitem(last=False)
            return prefix

    def _encode_image(self, image: ImageArray) -> list[KV]:
        side, factor = self._vision.image_size, self._shuffle_factor
        resized = Image.fromarray(image).resize((side, side), Image.Resampling.LANCZOS, reducing_gap=3)
        pixels = torch.frombuffer(bytearray(resized.tobytes()), dtype=torch.uint8).view(1, side, side, 3)
        with enable_autocast(self._device):
            patches = self._vision.embed_pixels(pixels.permute(0, 3, 1, 2))
            patches = self._vision.final_norm(run_merged_layers(self._vision.layers, patches))
        # Each square of factor x factor patches becomes one token.
        size = self._vision.grid_size // factor
        squares = patches.view(size, factor, size, factor, -1).transpose(1, 2).reshape(size * size, -1)
        features = self._connector(squares.to(get_activation_type(self._device)))
        before = self._embed_text("<|im_start|>User:<fake_token_around_image><global-img>")
        prefix = torch.cat([before, features, self._embed_text("<fake_token_around_image>")])
        [(_, cache)] = self._run_decoder([prefix[None]], [])
        return cache

    def _embed_text(self, text: str) -> Tensor:
        return self._embedding(self.tokenizer.encode(text, add_special_tokens=False))

    def _run_decoder(self, groups: Sequence[Tensor], cache: list[KV]) -> list[tuple[Tensor, list[KV]]]:
        """Run `groups` of shape (branch, token, channel). A branch attends only to itself and to `cache`.

        The groups share each linear layer's pass over its weights, and a group's result is independent of the others.
        Returns, for each group, the last hidden state of its branches and `cache` extended with all of them.
        """
        cached_count = cache[0][0].shape[1] if cache else 0
        masks, rotations = [], []
        for group in groups:
            branch_count, length, _ = group.shape
            indices = torch.arange(branch_count * length, device=self._device)
            causal = (indices[:, None] >= indices) & (indices[:, None] // length == indices // length)
            masks.append(functional.pad(causal, (cached_count, 0), value=True))
            angles = ((cached_count + indices % length)[:, None] * self._frequencies).repeat(1, 2)
            rotations.append(torch.stack([angles.cos(), angles.sin()]).to(group.dtype))
        hidden, (cos, sin) = torch.cat([group.flatten(0, 1) for group in groups]), torch.cat(rotations, 1)
        extended = []
        for index, layer in enumerate(self._layers):
            hidden, key_values = layer.forward(hidden, cos, sin, masks, cache[index] if cache else None)
            extended.append(key_values)
        outputs = zip(groups, hidden.split([len(mask) for mask in masks]), zip(*extended, strict=True), strict=True)
        return [(output.view(group.shape)[:, -1], list(key_values)) for group, output, key_values in outputs]


class _DecoderLayer:
    def __init__(self, checkpoint: Checkpoint, prefix: str, config: dict[str, Any]) -> None:
        load_linear = checkpoint.load_quantized_linear
        self._query_key_value = load_linear(*(f"{prefix}.self_attn.{name}_proj" for name in "qkv"))
        self._gate_up = load_linear(f"{prefix}.mlp.gate_proj", f"{prefix}.mlp.up_proj")
        self._output, self._down = load_linear(f"{prefix}.self_attn.o_proj"), load_linear(f"{prefix}.mlp.down_proj")
        self._attention_norm = _load_rms_norm(checkpoint, f"{prefix}.input_layernorm", config)
        self._mlp_norm = _load_rms_norm(checkpoint, f"{prefix}.post_attention_layernorm", config)
        self._query_heads = config["num_attention_heads"]
        self._key_heads = config.get("num_key_value_heads") or self._query_heads
        self.head_size: int = config.get("head_dim") or config["hidden_size"] // self._query_heads

    def forward(
        self, hidden: Tensor, cos: Tensor, sin: Tensor, masks: list[Tensor], cached: KV | None
    ) -> tuple[Tensor, list[KV]]:
        """Run consecutive groups of the tokens in `hidden`, each with its own attention mask."""
        heads = self._query_key_value(self._attention_norm(hidden)).view(len(hidden), -1, self.head_size)
        unrotated, all_values = heads.transpose(0, 1).split([self._query_heads + self._key_heads, self._key_heads])
        first_half, second_half = unrotated.chunk(2, -1)
        rotated = unrotated * cos + torch.cat([-second_half, first_half], -1) * sin
        sizes, outputs, key_values = [len(mask) for mask in masks], [], []
        for mask, group, values in zip(masks, rotated.split(sizes, 1), all_values.split(sizes, 1), strict=True):
            queries, keys = group.split([self._query_heads, self._key_heads])
            key_values.append(
                (torch.cat([cached[0], keys], 1), torch.cat([cached[1], values], 1)) if cached else (keys, values)
            )
            operands = queries[None], key_values[-1][0][None], key_values[-1][1][None]
            outputs.append(functional.scaled_dot_product_attention(*operands, mask, enable_gqa=True)[0])
        hidden = hidden + self._output(torch.cat(outputs, 1).transpose(0, 1).flatten(1))
        gate, up = self._gate_up(self._mlp_norm(hidden)).chunk(2, -1)
        return hidden + self._down(functional.silu(gate) * up), key_values


def _load_rms_norm(checkpoint: Checkpoint, prefix: str, config: dict[str, Any]) -> Layer:
    weight = checkpoint.load_tensor(f"{prefix}.weight")
    return partial(functional.rms_norm, normalized_shape=list(weight.shape), weight=weight, eps=config["rms_norm_eps"])
