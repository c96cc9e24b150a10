"""Object detection and colour naming for photos."""
