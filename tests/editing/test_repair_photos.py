"""Plans for photos, and the built-in photo editor with the real SAM."""

import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from scenelogic import Options, PerceivedScene, check, repair
from scenelogic.api import factories
from scenelogic.backends.editing import CannotEditError, Edit
from scenelogic.checking import boxes
from scenelogic.editing.editors.inpaint import inpaint
from scenelogic.editing.editors.recolor import get_rgb, recolor_object
from scenelogic.editing.loop import RepairLoop
from scenelogic.editing.plan import EditStep
from scenelogic.editing.planners.symbolic import SymbolicPlanner
from scenelogic.editing.scoring import explain_rejection
from scenelogic.perception.photo.colors import compute_color_fractions
from scenelogic.scene import Box, SceneObject
from scenelogic.scene.geometry import compute_coverage, get_center
from scenelogic.scene.photo import COCO_LABELS, COLORS, build_photo_scene, build_photo_vocabulary

NO_LABELLER = Options(labeller="none")
APPLE, BALL = Box(30, 100, 90, 160), Box(190, 110, 240, 160)


def draw_discs():
    """A shaded red disc and a blue one on striped ground."""
    image = np.full((200, 300, 3), (190, 185, 170), np.uint8)
    image[np.arange(200) % 16 < 8] = (150, 150, 135)
    for box, color in ((APPLE, (200, 30, 30)), (BALL, (30, 70, 200))):
        disc = cv2.circle(np.zeros((200, 300), np.uint8), np.int32(get_center(box)), int(box[2] - box[0]) // 2, 1, -1)
        shading = np.interp(np.arange(300), [box.left, box.right], [1.1, 0.6])[None, :, None]
        image = np.where(disc[..., None], color * shading, image).astype(np.uint8)
    return image


IMAGE = draw_discs()


def make_photo(apple="red"):
    objects = [
        SceneObject(0, {"category": {"apple": 1.0}, "color": {apple: 1.0}}, APPLE),
        SceneObject(1, {"category": {"sports ball": 1.0}, "color": {"blue": 1.0}}, BALL),
    ]
    return PerceivedScene.of(
        build_photo_scene(objects, build_photo_vocabulary(COCO_LABELS), (300, 200), "a test"), IMAGE.view
    )


class DenyingLabeller:
    identity = "denying"

    def attribute(self, region, name, values):
        return None

    def yes_or_no(self, region, question):
        return 0.05


def plan_edits(prompt, history=(), perceived=None, **settings):
    result = check(perceived or make_photo(), prompt, Options(labeller=DenyingLabeller()))
    return SymbolicPlanner(**settings).plan(IMAGE, result, history).edits


def apply_edit(edit):
    return factories.get_editor(NO_LABELLER, tabletop=False).edit(IMAGE, edit)


def get_color_at(image, box):
    x, y = np.int32(get_center(box))
    shares = compute_color_fractions(image[y - 5 : y + 5, x - 5 : x + 5].reshape(-1, 3))
    return max(shares, key=shares.get)


@pytest.mark.parametrize(
    ("prompt", "instructions"),
    [
        ("a green apple", ["Make the apple green"]),
        ("a large green apple", ["Make the apple green", "Make the apple larger"]),
        ("a ball and no apples", ["Remove the apple"]),
        ("a ball and a banana and no apples", ["Replace the apple with a banana"]),
        ("a ball larger than an apple", ["Make the sports ball larger"]),
        ("an apple and a lamp", ["Add a lamp"]),
        ("a rotten apple", ["Change the picture so that the apple is rotten"]),
        ("a teal apple", ["Make the apple teal"]),
    ],
)
def test_plan_has_expected_instructions(prompt, instructions):
    assert [edit.instruction for edit in plan_edits(prompt)] == instructions


def test_mirror_is_planned_only_on_request():
    assert [edit.kind for edit in plan_edits("an apple right of a ball", may_mirror=True)] == ["mirror"]
    result = repair(make_photo(), "an apple right of a ball", Options(labeller="none"), budget=0)
    assert [edit.split()[0] for edit in result.to_json()["plan"]["edits"]] == ["Move"]


def test_plan_without_mirror_moves_one_object():
    (edit,) = plan_edits("an apple right of a ball")
    placed = {0: APPLE, 1: BALL, edit.old.id: edit.new.box}
    assert boxes.compute_direction_score(placed[0], "right", placed[1]) > 0.5


def test_copies_avoid_overlap_and_failed_positions():
    first, second = plan_edits("three apples")
    assert compute_coverage(first.new.box, second.new.box) + compute_coverage(first.new.box, APPLE) == 0
    assert first.new.box.bottom == pytest.approx(APPLE.bottom, abs=10)
    again = plan_edits("three apples", [EditStep((first,), "undone", "it helped nothing")])[0]
    assert not boxes.is_same_box(again.new.box, first.new.box)


def test_refused_replacement_falls_back_to_remove_and_add():
    prompt = "two balls and no apples"
    refused = EditStep(plan_edits(prompt), "refused", "")
    assert [edit.kind for edit in refused.edits] == ["replace"]
    assert [edit.kind for edit in plan_edits(prompt, [refused])] == ["remove", "add"]


def test_recolor_preserves_shading_and_background():
    result = apply_edit(plan_edits("a green apple")[0])
    assert get_color_at(result, APPLE) == "green"
    assert result[130, 40].sum() > result[130, 60].sum() > result[130, 80].sum()
    assert np.array_equal(result[:, 100:], IMAGE[:, 100:])


@pytest.mark.parametrize(("prompt", "color"), [("a green apple", "green"), ("an apple on the right", "red")])
def test_large_photo_edit_matches_small_and_preserves_detail(prompt, color):
    def scale_object(obj):
        return replace(obj, box=Box(*(14 * edge for edge in obj.box)))

    (edit,) = plan_edits(prompt)
    expected = apply_edit(edit)
    scene = replace(edit.scene, objects=tuple(map(scale_object, edit.scene.objects)), size=(4200, 2800), relations={})
    large = replace(edit, old=scale_object(edit.old), new=scale_object(edit.new), scene=scene)
    image = cv2.resize(IMAGE, scene.size, interpolation=cv2.INTER_CUBIC)
    # These lines are too fine to survive downsampling.
    image[::4] = image[::4] * 0.8
    tracemalloc.start()
    result = factories.get_editor(NO_LABELLER, tabletop=False).edit(image, large)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * image.nbytes
    assert get_color_at(result, large.new.box) == color
    assert np.array_equal(result[:700], image[:700])
    assert np.abs(cv2.resize(result, (300, 200), interpolation=cv2.INTER_AREA) - 0.95 * expected).mean() < 3
    x, y = np.int32(get_center(large.new.box))
    assert np.abs(np.diff(result[y - 20 : y + 20, x].sum(axis=1, dtype=int))).mean() > 5


def test_misclassified_color_is_not_recolored():
    with pytest.raises(CannotEditError, match="red already"):
        apply_edit(plan_edits("a red apple", perceived=make_photo(apple="brown"))[0])


def test_move_inpaints_old_position():
    (edit,) = plan_edits("a ball on the left")
    result = apply_edit(edit)
    assert get_color_at(result, edit.new.box) == "blue"
    assert np.abs(result[110:160, 190:240].astype(int) - IMAGE[110:160, 120:170]).mean() < 12


def test_copy_can_be_recolored():
    (edit,) = plan_edits("a red apple and a yellow apple")
    result = apply_edit(edit)
    assert (get_color_at(result, APPLE), get_color_at(result, edit.new.box)) == ("red", "yellow")


@pytest.mark.parametrize("prompt", ["a dog", "a lamp", "a rotten apple", "a ball and a banana and no apples"])
def test_generative_edit_is_refused(prompt):
    with pytest.raises(CannotEditError, match="needs a generative editor"):
        apply_edit(plan_edits(prompt)[0])


def test_text_only_edit_and_unknown_color_are_refused():
    with pytest.raises(CannotEditError):
        apply_edit(Edit("recolor", "Make the apple green"))
    with pytest.raises(CannotEditError, match="no colour"):
        edit = plan_edits("a green apple")[0]
        apply_edit(replace(edit, new=SceneObject.certain(0, {"color": "octarine"})))


@pytest.mark.parametrize("old", ["black", "white", "red"])
def test_recolored_pixels_classify_as_target_color(old):
    image = np.full((40, 80, 3), 255, np.uint8)
    image[:, :40] = get_rgb(old) * np.linspace(0.8, 1, 40)[:, None, None]
    cover = (np.arange(80) < 40) * np.ones((40, 1), np.float32)
    for name in COLORS:
        shares = compute_color_fractions(recolor_object(image, cover, get_rgb(name))[:, :40].reshape(-1, 3))
        assert max(shares, key=shares.get) == name


@pytest.mark.parametrize("seed", range(8))
def test_inpaint_changes_only_hole(seed):
    rng = np.random.default_rng(seed)
    image = rng.integers(100, 140, (*rng.integers(1, 60, 2), 3), np.uint8)
    hole, foreign = (cv2.blur(rng.random(image.shape[:2]), (9, 9)) > rng.uniform(0.45, 0.55) for _ in range(2))
    hole[0, 0] = False
    filled = inpaint(np.where(hole[..., None], 0, image), hole, foreign & ~hole, seed)
    assert np.array_equal(filled[~hole], image[~hole])
    assert filled.mean() > 60


def test_copy_does_not_overlap_source():
    edit = plan_edits("two apples on the grass")[0]
    assert (edit.kind, compute_coverage(edit.new.box, APPLE)) == ("add", 0)


def test_undetected_copy_is_not_repeated():
    assert plan_edits("two apples", [EditStep(plan_edits("two apples"), "kept", "it is nearer")]) == ()


def test_successful_recolor_is_kept_despite_misclassification():
    (edit,) = plan_edits("a green apple")
    recolored = IMAGE.copy()
    recolored[100:160, 30:90] = get_rgb("green")
    scenes = (PerceivedScene.of(make_photo(), image.view) for image in (IMAGE, recolored))
    before, after = (check(scene, "a green apple", Options(labeller="none")) for scene in scenes)
    assert (explain_rejection(before, after, [edit]), explain_rejection(before, before, [edit])) == (
        None,
        "it helped nothing",
    )


def test_copy_casts_contact_shadow():
    (edit,) = plan_edits("two apples")
    x, y = round(get_center(edit.new.box)[0]), min(round(edit.new.box.bottom) + 1, 199)
    assert apply_edit(edit)[y, x].sum() < 0.95 * IMAGE[y, x].sum()


def test_clipped_object_is_not_pasted():
    edit = plan_edits("two apples")[0]
    with pytest.raises(CannotEditError, match="cuts off"):
        apply_edit(replace(edit, old=replace(edit.old, box=Box(0, 0, 200, 200))))


def make_scene(*rows):
    """Return a scene on `IMAGE` from rows of (category, box)."""
    objects = [SceneObject(id, {"category": {category: 1.0}}, box) for id, (category, box) in enumerate(rows)]
    scene = build_photo_scene(objects, build_photo_vocabulary(COCO_LABELS), (300, 200), "a test")
    return PerceivedScene.of(scene, IMAGE.view)


def plan_batches(prompt, perceived):
    return SymbolicPlanner().plan(IMAGE, check(perceived, prompt, NO_LABELLER)).batches


def test_objects_without_room_are_swapped_in_one_batch():
    perceived = make_scene(("dog", Box(10, 60, 130, 180)), ("cat", Box(170, 60, 290, 180)))
    ((dog, cat),) = plan_batches("a dog right of a cat", perceived)
    assert dog.new.box.left >= cat.new.box.right
    assert min(edit.new.box.area / edit.old.box.area for edit in (dog, cat)) > 0.7


def test_batch_swaps_objects_without_overwriting_either():
    scene = make_photo()
    apple, ball = scene.objects
    targets = (apple, Box(185, 100, 245, 160)), (ball, Box(35, 110, 85, 160))
    edits = [Edit("move", "", obj, replace(obj, box=box), scene) for obj, box in targets]
    result = factories.get_editor(NO_LABELLER, tabletop=False).edit_batch(IMAGE, edits)
    assert (get_color_at(result, APPLE), get_color_at(result, BALL)) == ("blue", "red")


def test_wide_object_shrinks_to_make_room_for_copy():
    ((original, copy),) = plan_batches("two cars", make_scene(("car", Box(30, 110, 270, 180))))
    assert copy.kind == "add"
    assert original.new.box.bottom == copy.new.box.bottom == 180
    assert compute_coverage(copy.new.box, original.new.box) < 0.05


def test_equipment_is_attached_unless_prompt_names_it():
    perceived = make_scene(("person", Box(30, 60, 80, 160)), ("tennis racket", Box(70, 80, 110, 110)))
    ((carried,),) = plan_batches("a person on the right", perceived)
    ((alone,),) = plan_batches("a tennis racket and no people", perceived)
    assert ([obj.id for obj in carried.attached], alone.attached) == ([1], ())


def test_entangled_object_is_not_pasted():
    perceived = make_scene(("person", Box(10, 10, 200, 190)), ("dog", Box(90, 20, 290, 190)))
    (edits,) = plan_batches("a dog left of a person", perceived)
    with pytest.raises(CannotEditError, match="look natural, so that needs a generative editor"):
        factories.get_editor(NO_LABELLER, tabletop=False).edit_batch(IMAGE, edits)


def test_vetoed_edit_is_undone_and_result_names_generative_editor():
    before, after = (check(make_photo(color), "a green apple", NO_LABELLER) for color in ("red", "green"))
    loop = RepairLoop(lambda _: after, SymbolicPlanner(), SimpleNamespace(edit=lambda image, *_: ~image), budget=1)
    assert [step.outcome for step in loop.run(IMAGE, before).steps] == ["kept"]
    result = replace(loop, judge=lambda *_: False).run(IMAGE, before)
    assert ([step.outcome for step in result.steps], result.picture is IMAGE) == (["undone"], True)
    assert "needs a generative editor" in result.notes[-1]


def test_tiny_neighbors_do_not_prevent_move():
    balls = [("sports ball", Box(x, 100, x + 5, 105)) for x in (132, 160)]
    ((edit,),) = plan_batches("a person on the left", make_scene(("person", Box(130, 60, 170, 160)), *balls))
    assert edit.paste_problem is None
