"""An interactive shell that runs the manual's commands one line at a time."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import httpx

_SENTINEL = "the line ended with status"


class Terminal:
    def __enter__(self):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.bash = subprocess.Popen(
            ["bash"], **pipes, text=True, bufsize=1, env=os.environ | {"PATH": path}, start_new_session=True
        )
        # The trap keeps the shell alive when a command is terminated.
        print("trap : TERM", file=self.bash.stdin)
        return self

    def __exit__(self, *_):
        """Terminate the running commands. The shell exits when its input is closed."""
        with self.bash:
            os.killpg(self.bash.pid, signal.SIGTERM)

    def run(self, line):
        """Return the exit status and output of `line`. If it starts the web app, request one page and terminate it."""
        print(f"{{ {line}\n}} </dev/null; echo {_SENTINEL} $?", file=self.bash.stdin)
        output = ""
        for output_line in self.bash.stdout:
            text, sentinel, status = output_line.partition(_SENTINEL)
            output += text
            if sentinel:
                return int(status), output
            if address := re.match(r"scenelogic is at (\S+)", output_line):
                httpx.get(address[1], timeout=60).raise_for_status()
                os.killpg(self.bash.pid, signal.SIGTERM)
        raise AssertionError(f"the shell ended at {line}: {output}")
