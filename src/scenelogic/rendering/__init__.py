"""Scene to image. `tabletop` is a ray tracer and imports numba; `overlay` annotates an existing image."""
