"""The exchange types: a Scene, its objects, its Vocabulary and its Camera."""

from scenelogic.scene.camera import Camera, Vector
from scenelogic.scene.objects import Box, Mask, Pose, SceneObject
from scenelogic.scene.scene import MAX_OBJECTS, Frame, Scene
from scenelogic.scene.vocabulary import Attribute, Relation, Vocabulary

__all__ = [
    "MAX_OBJECTS",
    "Attribute",
    "Box",
    "Camera",
    "Frame",
    "Mask",
    "Pose",
    "Relation",
    "Scene",
    "SceneObject",
    "Vector",
    "Vocabulary",
]
