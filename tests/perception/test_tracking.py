import numpy as np

from scenelogic.perception.tracking import FrameObjects, match_objects, track_objects


def make_objects(xs, shades, classes=(0, 0)):
    return FrameObjects(np.array(xs)[:, None], np.array(shades, np.float32)[:, None], np.array(classes))


def test_match_objects_prefers_appearance_then_distance():
    assert match_objects(make_objects([0, 5], [0, 1]), make_objects([0, 5], [1, 0]), 8).tolist() == [1, 0]
    assert match_objects(make_objects([0, 5], [1, 1]), make_objects([6, 1], [1, 1]), 8).tolist() == [1, 0]


def test_match_objects_returns_none_for_different_objects():
    before, reclassified = make_objects([0, 5], [0, 1]), make_objects([0, 5], [0, 1], [0, 1])
    assert match_objects(before, make_objects([0], [0], [0]), 8) is None
    assert match_objects(before, reclassified, 8, tolerance=0.1) is None
    assert match_objects(before, reclassified, 8).tolist() == [0, 1]


def test_track_objects_detects_shared_frames_once():
    frames = [np.array(xs) for xs in ([0, 5], [1, 5], [2, 4], [7, 3], [3])]
    detected = []

    def detect(frame):
        detected.append(frame)
        return make_objects(frame, [1] * len(frame), [0] * len(frame))

    steps = track_objects([frames[0:2], frames[1:3], frames[3:5]], detect, 8)
    assert [None if ends is None else ends.ravel().tolist() for _, ends in steps] == [[1, 5], [2, 4], None]
    assert len(detected) == len(frames)
