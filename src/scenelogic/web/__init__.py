"""The web app: a page for each capability, thin over the Python API."""
