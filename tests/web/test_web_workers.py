"""The worker pool stops jobs, survives crashes, and shares its workers between owners."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from queue import SimpleQueue

import psutil
import pytest

from scenelogic.web.workers import JobFailedError, JobStoppedError, ProgressUpdate, WorkerPool


def block_forever(on_progress):
    on_progress(ProgressUpdate(str(os.getpid())))
    threading.Event().wait()


def get_process_id(on_progress):
    return os.getpid()


def wait_for_file(path, on_progress):
    on_progress(ProgressUpdate("Waiting"))
    while not path.exists():
        time.sleep(0.01)


def mark_process(on_progress):
    os.environ["IS_WARM"] = "1"


def is_process_marked(on_progress):
    return "IS_WARM" in os.environ


def exit_abruptly(on_progress):
    os._exit(1)


@pytest.fixture
def pool():
    with closing(WorkerPool(2, max_jobs_per_owner=1)) as workers:
        yield workers


def test_blocked_job_delays_only_its_owner_and_is_killed_when_stopped(pool):
    updates, stop = SimpleQueue(), threading.Event()
    with ThreadPoolExecutor() as threads:
        blocked = threads.submit(pool.run_task, block_forever, "ann", updates.put, stop)
        process_id = int(updates.get().message)
        queued = threads.submit(pool.run_task, get_process_id, "ann", updates.put, threading.Event())
        assert updates.get().message == "Waiting for other jobs to finish"
        other_process_id = pool.run_task(get_process_id, "bob", updates.put, threading.Event())
        assert other_process_id != process_id and not queued.done()
        stop.set()
    assert isinstance(blocked.exception(), JobStoppedError) and not psutil.pid_exists(process_id)
    assert queued.result() == other_process_id


def test_spare_worker_warms_up_before_it_takes_a_waiting_job_and_keeps_its_key(tmp_path):
    updates, stop = SimpleQueue(), threading.Event()
    with ThreadPoolExecutor() as threads, closing(WorkerPool(2, max_jobs_per_owner=1, warm_up=mark_process)) as pool:
        first = threads.submit(pool.run_task, partial(wait_for_file, tmp_path / "done"), "ann", updates.put, stop)
        updates.get()
        assert pool.run_task(is_process_marked, "bob", print, stop, "bob.png")
        (tmp_path / "done").touch()
        first.result()
        assert not pool.run_task(is_process_marked, "cat", print, stop, "cat.png")
        assert pool.run_task(is_process_marked, "bob", print, stop, "bob.png")


def test_crash_fails_only_its_job(pool):
    with pytest.raises(JobFailedError, match="process exited"):
        pool.run_task(exit_abruptly, "ann", print, threading.Event())
    assert pool.run_task(get_process_id, "ann", print, threading.Event()) != os.getpid()
