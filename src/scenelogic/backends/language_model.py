"""Runs a transformers text or vision-language model, to generate a reply or to get next-token probabilities."""

import time
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import torch
import transformers
from PIL import Image

from scenelogic.backends.answer_search import NextToken, Tokens
from scenelogic.backends.conversation import Message
from scenelogic.backends.hub import load_pretrained
from scenelogic.backends.model_errors import translate_model_errors
from scenelogic.backends.precision import select_dtype
from scenelogic.backends.tokenizer import escape_special_tokens
from scenelogic.backends.views import hash_image, shrink_image
from scenelogic.errors import ModelError
from scenelogic.formats.pictures import ImageArray

_MAX_SIDE, _MAX_CACHED_IMAGES = 1024, 64

type Inputs = dict[str, Any]


class LanguageModel:
    def __init__(self, name: str, device: torch.device | str) -> None:
        self.name, self.device = name, torch.device(device)
        config = load_pretrained(transformers.AutoConfig, name)
        self._is_vlm = is_vlm = type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
        self._processor = load_pretrained(transformers.AutoProcessor if is_vlm else transformers.AutoTokenizer, name)
        if not getattr(self._processor, "chat_template", None):
            raise ModelError(f"{name} has no chat template: choose an instruction-tuned model")
        self.tokenizer = self._processor.tokenizer if is_vlm else self._processor
        if is_vlm:
            disable_tiling(self._processor.image_processor)
        loader = transformers.AutoModelForImageTextToText if is_vlm else transformers.AutoModelForCausalLM
        network = load_pretrained(loader, name, dtype=select_dtype(self.device))
        with translate_model_errors(self.name), torch.inference_mode():
            self._network = network.to(self.device)
        self._max_length = getattr(config.get_text_config(), "max_position_embeddings", None)
        self._encodings: OrderedDict[bytes, Any] = OrderedDict()

    def generate_reply(self, messages: Sequence[Message], max_tokens: int, timeout: float) -> str:
        """Return the reply to `messages` by greedy decoding. `timeout` is in seconds."""
        with translate_model_errors(self.name), torch.inference_mode():
            inputs = self._build_inputs(messages)
            length, start_time = inputs["input_ids"].shape[1], time.monotonic()
            limit = min(max_tokens, self._max_length - length) if self._max_length else max_tokens
            options = {"max_new_tokens": limit, "max_time": timeout, "pad_token_id": self.tokenizer.eos_token_id}
            tokens = self._network.generate(**inputs, **options, do_sample=False)
        if time.monotonic() - start_time > timeout:
            raise ModelError(f"{self.name} did not finish its reply in {timeout:g} s: use a smaller model or a server")
        # A reasoning model's template may open the reasoning block, which is then part of the reply.
        opening = "<think>" if self.tokenizer.decode(tokens[0, :length][-4:]).rstrip().endswith("<think>") else ""
        return opening + str(self.tokenizer.decode(tokens[0, length:], skip_special_tokens=True)).strip()

    def read_prompts(self, image: ImageArray, prompts: Sequence[tuple[str, str]]) -> list[NextToken]:
        """Return the function that continues the model's reply, for each (question, start of the answer)."""
        return [self._read_prompt(image, *prompt) for prompt in prompts]

    def _read_prompt(self, image: ImageArray, question: str, answer_start: str) -> NextToken:
        inputs, key = self._build_inputs([Message("user", question, [image])]), hash_image(image)
        escaped = escape_special_tokens(answer_start, self.tokenizer)
        start = tuple(self.tokenizer.encode(escaped, add_special_tokens=False))
        return lambda batch: torch.stack([self._predict_next_token(inputs, key, start + tokens) for tokens in batch])

    def _predict_next_token(self, inputs: Inputs, key: bytes, start: Tokens) -> torch.Tensor:
        if start:
            inputs = _append_tokens(inputs, start)
        # Image encoding is most of the cost, and one step often has several questions about one region.
        if key in self._encodings:
            self._encodings.move_to_end(key)
            inputs = {name: value for name, value in inputs.items() if not name.startswith("pixel_")}
            inputs["mm_encoder_outputs"] = {"image": self._encodings[key]}
        output = self._network(**inputs, use_cache=False, logits_to_keep=1)
        if (encoded := getattr(output, "image_outputs", None)) is not None:
            self._encodings[key] = encoded
            if len(self._encodings) > _MAX_CACHED_IMAGES:
                self._encodings.popitem(last=False)
        logits: torch.Tensor = output.logits[0, -1]
        return logits.cpu().double().softmax(0)

    def _build_inputs(self, messages: Sequence[Message]) -> Inputs:
        if not self._is_vlm and any(len(message.images) for message in messages):
            raise ModelError(f"{self.name} does not accept images: choose a vision-language model")
        turns = [{"role": message.role, "content": self._build_content(message)} for message in messages]
        batch = self._processor.apply_chat_template(
            turns, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
        )
        length = batch["input_ids"].shape[1]
        if self._max_length and length >= self._max_length:
            remedy = "shorten it, or choose a model with a longer context"
            raise ModelError(f"the prompt has {length:,} tokens and {self.name} takes {self._max_length:,}: {remedy}")
        return dict(batch.to(self.device, dtype=self._network.dtype) if self._is_vlm else batch.to(self.device))

    def _build_content(self, message: Message) -> str | list[dict[str, Any]]:
        text = escape_special_tokens(message.text, self.tokenizer)
        if not self._is_vlm:
            return text
        images = [Image.fromarray(shrink_image(image, _MAX_SIDE)) for image in message.images]
        return [*({"type": "image", "image": image} for image in images), {"type": "text", "text": text}]


def _append_tokens(inputs: Inputs, tokens: Tokens) -> Inputs:
    """Return `inputs` with `tokens` appended. Masks and token types repeat their last value."""
    prompt = inputs["input_ids"]
    extended = {
        name: torch.cat([value, value[:, -1:].expand(1, len(tokens))], dim=1)
        for name, value in inputs.items()
        if isinstance(value, torch.Tensor) and value.shape == prompt.shape
    }
    return {**inputs, **extended, "input_ids": torch.cat([prompt, prompt.new_tensor([tokens])], dim=1)}


def disable_tiling(image_processor: Any) -> None:
    """Disable tiling, with which SmolVLM upscales every image to 2,048 pixels and encodes up to 17 tiles."""
    if getattr(image_processor, "do_image_splitting", False) and hasattr(image_processor, "max_image_size"):
        image_processor.do_image_splitting = False
        image_processor.size = type(image_processor.size)(longest_edge=image_processor.max_image_size["longest_edge"])
