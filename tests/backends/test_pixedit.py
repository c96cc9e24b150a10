"""PixEdit's training and guidance, on a tiny PixArt checkpoint."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from diffusers import DPMSolverMultistepScheduler

from scenelogic.backends.editing import Edit
from scenelogic.backends.pixedit import (
    Denoiser,
    PixEdit,
    PixEditSettings,
    add_source_channels,
    load_pixart,
    save_pixedit,
)
from scenelogic.errors import InputError
from scenelogic.evaluation.pixedit import WORDS
from scenelogic.evaluation.tiny_pixart import SIDE, write_tiny_pixart
from scenelogic.formats.edit_pairs import read_edit_pairs
from scenelogic.formats.pictures import write_picture
from scenelogic.training.pixedit import DenoisingObjective, TrainingConfig, train_pixedit

CPU = torch.device("cpu")
COLORS = {"red": (200, 30, 30), "blue": (30, 30, 200)}


def draw_swatch(left, right):
    return np.repeat(np.array([[left, right]] * SIDE, dtype=np.uint8), SIDE // 2, axis=1)


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pixart") / "checkpoint"
    write_tiny_pixart(directory, WORDS, width=32, layers=1)
    return directory


@pytest.fixture
def pairs(tmp_path):
    """Pairs in which the left half of a gray image is recolored."""
    lines = []
    for level in (40, 100, 160, 220):
        grey = (level,) * 3
        write_picture(draw_swatch(grey, grey), tmp_path / f"{level}.png")
        for name, color in COLORS.items():
            write_picture(draw_swatch(color, grey), tmp_path / f"{level}-{name}.png")
            lines.append({"source": f"{level}.png", "instruction": name, "target": f"{level}-{name}.png"})
    (tmp_path / "pairs.jsonl").write_text("\r\n\r\n".join(map(json.dumps, lines)), encoding="utf-8-sig")
    return tmp_path


@pytest.fixture
def denoiser(checkpoint):
    pipeline = load_pixart(str(checkpoint), CPU)
    add_source_channels(pipeline.transformer)
    return Denoiser(pipeline, SIDE, CPU)


def test_interrupted_training_resumes_and_learns_edit(pairs, checkpoint, monkeypatch):
    config = TrainingConfig(str(checkpoint), steps=200, batch=8, rate=1e-2, guidance=1, picture_guidance=1)
    output, messages = pairs / "editor.safetensors", []

    def interrupt_training(message):
        if "step 3 " in message:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("scenelogic.backends.training_loop._CHECKPOINT_INTERVAL", -1)
        train_pixedit(pairs, output, config, work=pairs / "work", device="cpu", progress=interrupt_training)
    assert not output.exists()
    steps, loss = [], DenoisingObjective.compute_loss
    monkeypatch.setattr(DenoisingObjective, "compute_loss", lambda self, step: steps.append(step) or loss(self, step))
    train_pixedit(pairs, output, config, work=pairs / "work", device="cpu", progress=messages.append)
    assert steps == list(range(3, 200))
    assert not list((pairs / "work").iterdir())

    grey, editor = (130,) * 3, PixEdit(output, CPU)
    for name, color in COLORS.items():
        source, target = draw_swatch(grey, grey), draw_swatch(color, grey).astype(int)
        assert abs(editor.edit(source, Edit("recolor", name)) - target).mean() < abs(source - target).mean() / 2


def test_add_source_channels_preserves_prediction(checkpoint, denoiser):
    noisy, sources = torch.randn(2, 1, 4, SIDE, SIDE)
    plain = Denoiser(load_pixart(str(checkpoint), CPU), SIDE, CPU)
    before = plain.predict(noisy, sources[:, :0], ["red"], torch.tensor([500]))
    assert torch.allclose(denoiser.predict(noisy, sources, ["red"], torch.tensor([500])), before, atol=1e-5)


def test_padding_does_not_change_a_prediction(denoiser):
    noisy, times = torch.randn(2, 4, SIDE, SIDE), torch.tensor([500, 500])
    batched = denoiser.predict(noisy, noisy, ["red", "make the left object blue"], times)
    assert torch.allclose(batched[:1], denoiser.predict(noisy[:1], noisy[:1], ["red"], times[:1]), atol=1e-4)


@pytest.mark.parametrize("prediction", ["epsilon", "v_prediction", "sample"])
def test_exact_denoiser_has_zero_loss_and_reproduces_target(denoiser, pairs, prediction):
    """Training and editing must agree on scaling and on what is predicted. PixArt's own checkpoints use epsilon."""
    denoiser.pipeline.scheduler = DPMSolverMultistepScheduler(prediction_type=prediction)
    denoiser.scale = 0.13025
    pair = read_edit_pairs(pairs)[0]
    source, target = pair.pictures()
    clean, calls = denoiser.encode_images([target]) * denoiser.scale, []

    def predict_exactly(noisy, sources, instructions, timesteps):
        calls.extend(zip(sources, instructions, strict=True))
        alphas = denoiser.pipeline.scheduler.alphas_cumprod[timesteps].view(-1, 1, 1, 1)
        noise = (noisy - alphas.sqrt() * clean) / (1 - alphas).sqrt()
        velocity = alphas.sqrt() * noise - (1 - alphas).sqrt() * clean
        return {"epsilon": noise, "v_prediction": velocity, "sample": clean.expand_as(noisy)}[prediction]

    denoiser.predict = predict_exactly
    assert DenoisingObjective(denoiser, [pair], TrainingConfig("", batch=1000)).compute_loss(0) < 1e-8
    dropped = [latents for latents, text in calls if not text]
    assert 30 < len(dropped) < 70
    assert not torch.stack(dropped).any()
    assert torch.allclose(
        next(latents for latents, text in calls if text), denoiser.encode_images([source])[0], atol=1e-4
    )

    editor = PixEdit(pairs / "unused", CPU)
    editor._components = denoiser, PixEditSettings("", SIDE)
    calls.clear()
    assert abs(editor.edit(source, Edit("recolor", "red")).astype(int) - target).max() <= 1
    assert len(calls) == 3 * 14


def test_guidance_combines_three_predictions(tmp_path):
    def predict(noisy, sources, instructions, timesteps):
        return sources + torch.tensor([10.0 if text else 0.0 for text in instructions]) + 100

    editor = PixEdit(tmp_path, CPU)
    editor._components = SimpleNamespace(predict=predict), PixEditSettings("", SIDE)
    assert editor._apply_guidance(torch.zeros(1), torch.ones(1), "red", torch.tensor(0)) == 100 + 1.5 * 1 + 4.5 * 10


def test_missing_checkpoint_and_invalid_weights_raise_input_error(denoiser, checkpoint, tmp_path):
    path, image = tmp_path / "editor.safetensors", draw_swatch(*COLORS.values())
    save_pixedit(path, denoiser.pipeline.transformer, PixEditSettings(str(tmp_path / "moved" / "base"), SIDE))
    with pytest.raises(InputError, match="beside the editor as base"):
        PixEdit(path, CPU).edit(image, Edit("other", "red"))
    shutil.copy(checkpoint / "text_encoder" / "model.safetensors", path)
    with pytest.raises(InputError, match="does not hold a PixEdit editor"):
        PixEdit(path, CPU).edit(image, Edit("other", "red"))


@pytest.mark.parametrize(
    ("line", "options", "message"),
    [
        ({"target": "gone.png"}, [], "gone.png"),
        ({"target": "wide.png"}, [], "differ in proportions"),
        ({"instruction": " "}, [], "line 1: instruction"),
        ({}, ["--size", "30"], "multiple of 4"),
        ({}, ["--rate", "nan"], "must be positive"),
        ({}, ["-o", "editor.bin"], "must end in .safetensors"),
    ],
)
def test_invalid_input_is_rejected_before_training(run, pairs, checkpoint, monkeypatch, line, options, message):
    monkeypatch.chdir(pairs)
    write_picture(np.zeros((8, 30, 3), dtype=np.uint8), "wide.png")
    valid = {"source": "40.png", "instruction": "red", "target": "40-red.png"}
    (pairs / "pairs.jsonl").write_text(json.dumps(valid | line))
    result = run("train", "pixedit", ".", "--checkpoint", checkpoint, "--work", "work", *options)
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
    assert not (pairs / "work").exists()


def test_eval_keeps_its_files_and_overwrites_none(run, tmp_path):
    command = ["eval", "pixedit", "--steps", 2, "--pairs", 3, "--tests", 2, "--keep", tmp_path, "--json"]
    metrics = json.loads(run(*command).stdout)["mean_absolute_error"]
    assert metrics["pixedit"] > metrics["copying_the_source"] > 0
    assert len(read_edit_pairs(tmp_path / "train")) == 3
    assert run(*command).exit_code == 2
