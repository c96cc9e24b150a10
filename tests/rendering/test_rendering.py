import os
import subprocess
import sys
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from scenelogic import InputError
from scenelogic.rendering import cuda_kernels
from scenelogic.rendering.tabletop import render
from scenelogic.scene import Pose, Scene, SceneObject, tabletop
from scenelogic.scene.geometry import enclose_points
from scenelogic.scene.outline import project_outline
from scenelogic.worlds.tabletop import sample_scene


def make_block(object_id, color, position, extent=(0.05, 0.05, 0.05), shape="cube"):
    return SceneObject.certain(object_id, {"color": color, "shape": shape}, Pose(position, extent))


def test_sampled_scenes_follow_clevrs_rules():
    for seed in range(8):
        scene = sample_scene(np.random.default_rng(seed))
        assert scene == sample_scene(np.random.default_rng(seed))
        assert 3 <= len(scene.objects) <= 10
        assert all(obj.mask.area >= 200 for obj in render(scene, samples=1).scene.objects)
        for first, second in combinations(scene.objects, 2):
            offset = np.subtract(first.pose.position, second.pose.position)
            assert (np.abs(np.array(scene.frame.axes[:2]) @ offset) >= 0.4).all()


@pytest.mark.parametrize("shape", ["cube", "sphere", "cylinder"])
def test_rendered_box_matches_projection(shape):
    obj = make_block(0, "red", (1, -1, 0.7), (1.4,) * 3, shape)
    rendering = render(Scene([obj], tabletop.VOCABULARY, tabletop.FRAME, camera=tabletop.CAMERA))
    (drawn,) = rendering.scene.objects
    assert drawn.box == pytest.approx(enclose_points(project_outline(shape, obj.pose, tabletop.CAMERA)), abs=5)
    red, green, blue = rendering.picture[drawn.mask.to_array()].mean(axis=0)
    assert red > 1.6 * max(green, blue)


def test_render_frames_stack_in_metres():
    blocks = [make_block(0, "red", (0.3, 0.1, 0.025)), make_block(1, "green", (0.3, 0.1, 0.075))]
    blocks.append(make_block(2, "blue", (0.3, 0.1, 0.125), (0.15, 0.05, 0.05)))
    rendering = render(Scene(blocks, tabletop.VOCABULARY))
    bottom, middle, top = rendering.scene.objects
    assert bottom.box.bottom > middle.box.bottom > top.box.bottom
    assert top.box.right - top.box.left > 2 * (middle.box.right - middle.box.left)
    channels = [rendering.picture[obj.mask.to_array()].mean(axis=0).argmax() for obj in (bottom, middle, top)]
    assert channels == [0, 1, 2]


def test_occluded_object_has_empty_mask_and_no_box():
    objects = [make_block(0, "red", (0, 0, 0.7), (1.4,) * 3), make_block(1, "blue", (-0.9, 0.8, 0.1), (0.2,) * 3)]
    hidden = render(Scene(objects, tabletop.VOCABULARY, tabletop.FRAME, camera=tabletop.CAMERA)).scene.objects[1]
    assert (hidden.mask.area, hidden.box) == (0, None)


def test_render_rejects_invalid_objects(scene):
    with pytest.raises(InputError, match="object 0 has no pose"):
        render(replace(scene, objects=[replace(scene.objects[0], pose=None)]))
    with pytest.raises(InputError, match="must be round"):
        render(replace(scene, objects=[make_block(0, "red", (0, 0, 1), (1, 2, 1), "sphere")]))


CUDA_PARITY_SCRIPT = """
import dataclasses, numpy as np
from scenelogic.rendering.tabletop import render
from scenelogic.worlds.tabletop import sample_scene
scene = sample_scene(np.random.default_rng(3))
scene = dataclasses.replace(scene, camera=scene.camera.with_size((30, 20)))
cpu, cuda = (render(scene, samples=2, device=device) for device in ("cpu", "cuda"))
assert (cpu.owners == cuda.owners).all() and cpu.owners.max() > 2
assert np.abs(cpu.picture.astype(int) - cuda.picture).mean() < 0.1
"""


def test_cuda_render_matches_cpu():
    """This runs on a GPU if there is one, and otherwise in numba's simulator."""
    environment = {**os.environ, "NUMBA_ENABLE_CUDASIM": str(int(not cuda_kernels.is_available()))}
    result = subprocess.run([sys.executable, "-c", CUDA_PARITY_SCRIPT], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_cuda_kernels_compile(monkeypatch):
    """The simulator runs plain Python, so it cannot detect compile errors."""
    from numba import cuda, types
    from numba.cuda import dispatcher
    from numba.cuda.cudadrv import nvvm

    if not nvvm.is_available():
        pytest.skip("needs the CUDA toolkit: set CUDA_HOME")
    monkeypatch.setattr(dispatcher, "get_current_device", lambda: type("Device", (), {"compute_capability": (9, 0)}))
    table = types.float64[:, ::1]
    outputs = types.int64, types.float32[:, :, ::1], types.int16[:, ::1]
    for kernel, signature in zip(
        (cuda_kernels.floor_kernel, cuda_kernels.pixel_kernel), [(table,) * 4, (table,) * 5 + outputs], strict=True
    ):
        assert ".entry" in cuda.compile_ptx(kernel.py_func, signature, cc=(9, 0))[0]
