"""Labels of objects avoid each other."""

from itertools import combinations

from scenelogic.rendering.overlay import position_labels


def test_labels_of_crowded_boxes_are_disjoint_and_inside_the_image():
    boxes = [(10 * index, 2 * index, 10 * index + 40, 40) for index in range(5)]
    positions = position_labels(boxes, [(120, 16)] * len(boxes), (160, 120))
    assert all(0 <= x <= 40 and 0 <= y <= 104 for x, y in positions)
    assert all(abs(first[1] - second[1]) >= 16 for first, second in combinations(positions, 2))
