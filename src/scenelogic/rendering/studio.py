"""The lighting and material parameters of a render, in the tabletop's units."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scenelogic.scene import Vector


@dataclass(frozen=True)
class Lamp:
    """A disc light that faces `target`. `power` is the radiance of a white surface that faces it from 1 unit away."""

    position: Vector
    target: Vector
    power: Vector
    radius: float


_SUN = Lamp((400.0, -227.0, 888.0), (0.0, 0.0, 0.0), (1.72e5, 1.72e5, 1.72e5), 650.0)
_KEY = Lamp((6.45, -2.91, 4.26), (0.0, 0.0, 0.5), (7.4, 6.9, 5.9), 0.3)
_FILL = Lamp((-4.67, -4.01, 3.01), (0.0, 0.0, 0.5), (1.7, 1.9, 2.4), 0.3)
_BACK = Lamp((-1.17, 2.65, 5.82), (3.5, -2.0, 3.4), (3.1, 3.1, 3.1), 0.5)

# The log-normal perturbation of each scalar field of Studio. The order determines the result for a seed.
_LOG_SIGMAS = {
    **{"backdrop_height": 0.4, "backdrop_glow": 0.35, "sky_glow": 0.6, "color_bleed": 0.3, "crevice_shade": 0.4},
    **{"cube_bevel": 0.2, "cylinder_bevel": 0.3, "metal_roughness": 0.25, "metal_mirror": 0.3, "metal_brushing": 0.25},
    **{"rubber_roughness": 0.15, "rubber_gloss": 0.5, "pixel_blur": 0.12},
}
_MAXIMA = {"crevice_shade": 0.95, "metal_mirror": 0.9}


@dataclass(frozen=True)
class Studio:
    """Lighting and materials that resemble CLEVR's. `lamps[0]` is the wide overhead lamp; metal does not reflect it."""

    lamps: tuple[Lamp, ...] = (_SUN, _KEY, _FILL, _BACK)
    floor_color: Vector = (0.85, 0.85, 0.85)
    backdrop_distance: float = 14.0
    backdrop_height: float = 14.0
    backdrop_glow: float = 0.11
    sky_glow: float = 0.008
    color_bleed: float = 0.12
    crevice_shade: float = 0.5
    cube_bevel: float = 0.15
    cylinder_bevel: float = 0.06
    metal_roughness: float = 0.2
    metal_mirror: float = 0.5
    metal_brushing: float = 0.7
    rubber_roughness: float = 0.45
    rubber_gloss: float = 0.028
    pixel_blur: float = 0.55

    def randomize(self, rng: np.random.Generator) -> Studio:
        """Return a randomly perturbed copy, for domain randomisation."""

        def jitter_scalar(value: float, sigma: float) -> float:
            return float(value * np.exp(rng.normal(0, sigma)))

        def jitter_point(point: Vector, max_offset: float) -> Vector:
            x, y, z = np.add(point, rng.uniform(-max_offset, max_offset, 3)).tolist()
            return x, y, z

        def jitter_color(color: Vector, sigma: float) -> Vector:
            red, green, blue = np.multiply(color, np.exp(rng.normal(0, sigma) + rng.normal(0, 0.015, 3))).tolist()
            return red, green, blue

        lamps = tuple(
            Lamp(
                jitter_point(lamp.position, 150.0 if lamp is self.lamps[0] else 1.2),
                jitter_point(lamp.target, 1.0),
                jitter_color(lamp.power, 0.12 if lamp is self.lamps[0] else 0.25),
                jitter_scalar(lamp.radius, 0.2),
            )
            for lamp in self.lamps
        )
        floor_color = jitter_color(self.floor_color, 0.07)
        scalars: dict[str, Any] = {
            name: min(jitter_scalar(getattr(self, name), sigma), _MAXIMA.get(name, np.inf))
            for name, sigma in _LOG_SIGMAS.items()
        }
        return replace(self, lamps=lamps, floor_color=floor_color, **scalars)
