"""Other detector architectures, as tiny models with random weights. These test the adapters, not accuracy."""

import string

import numpy as np
import pytest
import torch
import transformers as hf

from scenelogic import Options, ask
from scenelogic.answering import answer_question
from scenelogic.errors import InputError, ModelError
from scenelogic.perception.photo.detector_names import is_open_vocabulary
from scenelogic.perception.photo.perceiver import PhotoPerceiver

IMAGE = np.random.default_rng(0).integers(0, 256, (60, 90, 3), np.uint8)
SQUARE = {"height": 64, "width": 64}
LABELS = {"id2label": {0: "N/A", 1: "Hard_Hat", 2: "sofa"}}
TINY = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
LAYERS = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16}


def build_yolos():
    config = hf.YolosConfig(**TINY, **LABELS, image_size=[64, 64], num_detection_tokens=8)
    return hf.YolosForObjectDetection(config), hf.YolosImageProcessor(size=SQUARE)


def build_rt_detr():
    backbone = hf.RTDetrResNetConfig(embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_indices=[2, 3, 4])
    widths = {"encoder_in_channels": [8] * 3, "encoder_hidden_dim": 32, "decoder_in_channels": [32] * 3}
    config = hf.RTDetrV2Config(backbone_config=backbone, **widths, **LAYERS, **LABELS, num_queries=8)
    model = hf.RTDetrV2ForObjectDetection(config)
    for head in model.model.decoder.class_embed:
        torch.nn.init.zeros_(head.bias)
    return model, hf.RTDetrImageProcessor(size=SQUARE)


def build_owl():
    letters = [letter + end for letter in string.ascii_lowercase for end in ("", "</w>")]
    tokens = {token: index for index, token in enumerate(["!", *letters, "<|startoftext|>", "<|endoftext|>"])}
    tokenizer = hf.CLIPTokenizer(vocab=tokens, merges=[], pad_token="!", model_max_length=16)
    config = hf.Owlv2Config(
        text_config={**TINY, "vocab_size": len(tokens)}, vision_config={**TINY, "image_size": 64}, projection_dim=16
    )
    model = hf.Owlv2ForObjectDetection(config)
    for parameter in (*model.class_head.parameters(), *model.box_head.parameters()):
        torch.nn.init.normal_(parameter, std=0.02)
    return model, hf.Owlv2Processor(hf.Owlv2ImageProcessor(size=SQUARE), tokenizer)


def build_grounding_dino():
    # The model identifies BERT's special tokens by their ids.
    special_tokens = {0: "[PAD]", 100: "[UNK]", 101: "[CLS]", 102: "[SEP]", 103: "[MASK]", 1012: "."}
    letters = dict(enumerate((start + letter for letter in string.ascii_lowercase for start in ("", "##")), 200))
    tokenizer = hf.BertTokenizer(
        vocab={(special_tokens | letters).get(index, f"[{index}]"): index for index in range(1030)}
    )
    backbone = hf.SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, window_size=2, out_indices=[2, 3, 4])
    text = {**TINY, "model_type": "bert", "vocab_size": 1030}
    config = hf.GroundingDinoConfig(backbone_config=backbone, text_config=text, **LAYERS, num_queries=8)
    images = hf.GroundingDinoImageProcessor(size={"height": 128, "width": 128})
    return hf.GroundingDinoForObjectDetection(config), hf.GroundingDinoProcessor(images, tokenizer)


def save_checkpoint(build, directory):
    torch.manual_seed(0)
    for part in build():
        part.save_pretrained(directory)
    return str(directory)


def assert_boxes_fit(scene):
    assert scene.objects and scene.size == (90, 60)
    assert all(min(member.box) >= 0 and member.box.right <= 90 and member.box.bottom <= 60 for member in scene.objects)


@pytest.mark.parametrize("build", [build_yolos, build_rt_detr])
def test_checkpoint_labels_define_vocabulary(build, tmp_path):
    detector = save_checkpoint(build, tmp_path)
    (scene,) = PhotoPerceiver(detector, torch.device("cpu")).perceive_batch([IMAGE])
    assert not is_open_vocabulary(detector)
    assert_boxes_fit(scene)
    assert list(scene.vocabulary.attribute("category").values) == ["hard hat", "couch"]
    assert answer_question("How many hard hats are there?", scene).status == "ok"
    assert answer_question("How many people are there?", scene).answer is None


@pytest.mark.parametrize("build", [build_owl, build_grounding_dino])
def test_open_vocabulary_detector_accepts_extra_classes(build, tmp_path):
    detector = save_checkpoint(build, tmp_path)
    assert is_open_vocabulary(detector)
    perceiver = PhotoPerceiver(detector, torch.device("cpu"))
    (default,), (extended,) = perceiver.perceive_batch([IMAGE]), perceiver.perceive_batch([IMAGE], ("Earring", "sofa"))
    assert_boxes_fit(extended)
    assert answer_question("How many earrings are there?", default).answer is None
    assert answer_question("How many earrings are there?", extended).status == "ok"
    earrings = [member for member in extended.objects if member.value("category") == "earring"]
    assert earrings and len(extended.objects) == len(default.objects) + len(earrings)
    with pytest.raises(InputError, match="name a thing"):
        perceiver.perceive_batch([IMAGE], ("?",))


@pytest.mark.parametrize(
    ("config", "cause"), [(hf.BertConfig(), "not an object detector"), (hf.YolosConfig(), "no names for its classes")]
)
def test_unsuitable_checkpoint_raises_model_error(config, cause, tmp_path):
    config.save_pretrained(tmp_path)
    with pytest.raises(ModelError, match=cause):
        PhotoPerceiver(str(tmp_path), torch.device("cpu"))


def test_ask_passes_nouns_to_open_vocabulary_detector(tmp_path):
    options = Options(detector=save_checkpoint(build_owl, tmp_path))
    result = ask(IMAGE, "How many earrings are there?", options)
    assert result.program == "count(filter_category(scene, earring))"
    assert ask(IMAGE, program="count(detect(lamps))", options=options).status == "ok"
