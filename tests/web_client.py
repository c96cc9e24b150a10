"""Starts the web app in a subprocess, and drives its HTTP routes as one visitor."""

import io
import json
import os
import subprocess
import sys
import zipfile
from contextlib import contextmanager

import httpx


@contextmanager
def start_server(directory, *arguments, **environment):
    """Yield the address of a server whose working, cache and temporary directories are under `directory`."""
    (directory / "tmp").mkdir()
    environment |= {"SCENELOGIC_CACHE": str(directory / "cache"), "TMPDIR": str(directory / "tmp")}
    command = [sys.executable, "-m", "scenelogic", "serve", *map(str, arguments)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, cwd=directory, env=os.environ | environment
    ) as server:
        try:
            yield server.stdout.readline().split()[3]
        finally:
            server.terminate()


def make_zip(files, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def encode_upload(files):
    manifest = [(name, len(content)) for name, content in files.items()]
    return json.dumps(manifest).encode() + b"\n" + b"".join(files.values())


class PageClient:
    """One visitor on the page `name`. Each method returns the page's state."""

    def __init__(self, address, name, cookies=None):
        self.http = httpx.Client(base_url=address, cookies=cookies, headers={"X-Requested-With": "test"}, timeout=300)
        self.http.get(name).raise_for_status()
        self._prefix = f"api/{name}/"

    def send_request(self, method, path, **settings):
        return self.http.request(method, self._prefix + path, **settings).raise_for_status().json()

    def set_value(self, name, value):
        return self.send_request("PUT", f"values/{name}", content=json.dumps(value))

    def upload_files(self, name, files):
        return self.send_request("PUT", f"uploads/{name}", content=encode_upload(files))

    def run_action(self, name):
        self.send_request("POST", f"actions/{name}")
        return self.wait_until_idle()

    def wait_until_idle(self):
        state = self.send_request("GET", "state")
        while any(job and "progress" in job for job in state["jobs"]):
            state = self.send_request("GET", f"state?version={state['version']}")
        return state
