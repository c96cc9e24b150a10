"""One visitor's values, jobs and results on one page. A result exists only while the fields hold its inputs.

All methods run on the event loop.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scenelogic.errors import InputError
from scenelogic.web.context import JobContext, JobOutput
from scenelogic.web.forms import Action, CodeField, Example, Page, Section, TextField
from scenelogic.web.messages import MessageTranslator
from scenelogic.web.uploads import Upload, describe_upload
from scenelogic.web.views import View
from scenelogic.web.workers import JobFailedError, JobStoppedError, ProgressUpdate

if TYPE_CHECKING:
    from scenelogic.web.visitors import Visitor


@dataclass(eq=False)
class Job:
    """One run of an action. `output` is None while it runs.

    `dependencies` names the fields that it read or filled, and `derived_names` those to reset when it becomes stale.
    """

    action: Action
    arguments: dict[str, Any]
    context: JobContext
    dependencies: set[str]
    derived_names: set[str] = field(default_factory=set)
    start_time: float = field(default_factory=time.monotonic)
    progress: ProgressUpdate = field(default=ProgressUpdate("Running"))
    stop: threading.Event = field(default_factory=threading.Event)
    output: JobOutput[View] | None = None

    @property
    def paths(self) -> list[Path]:
        return [self.context.directory, *(value for value in self.arguments.values() if isinstance(value, Path))]


class PageState:
    """`version` increases with every change. `edited_names` are the fields whose values the visitor entered."""

    def __init__(self, page: Page, visitor: Visitor) -> None:
        self.page, self._visitor = page, visitor
        self.values: dict[str, Any] = {name: control.default for name, control in page.fields.items()}
        self.edited_names: set[str] = set()
        self.upload_errors: dict[str, str] = {}
        self.jobs: dict[Section, Job] = {}
        self.version = 0
        self.changed = asyncio.Event()
        self._tasks: dict[Section, asyncio.Task[None]] = {}

    def list_paths(self) -> Iterator[Path]:
        """Yield the paths that the values and the results refer to."""
        yield from (value.path for value in self.values.values() if isinstance(value, Upload))
        yield from (path for job in self.jobs.values() for path in job.paths)

    def edit_value(self, name: str, value: Any) -> None:
        """Store the visitor's `value` for the field `name`, and discard the results and jobs that depend on it."""
        self.upload_errors.pop(name, None)
        if value != self.values[name]:
            changed_names = self._update_values({**self._collect_resets(name), name: value})
            self.edited_names.add(name)
            self._start_automatic_actions(changed_names)
        self._notify_change()

    def reject_upload(self, name: str, message: str) -> None:
        """Show `message` at the field `name`. The field keeps its value, but its results are discarded."""
        self.upload_errors[name] = message
        for section, job in [*self.jobs.items()]:
            if name in job.dependencies:
                self._discard_job(section)
        self._notify_change()

    def start_action(self, name: str, argument: str = "", next_names: Sequence[str] = ()) -> None:
        """Run the action `name`, and then each of `next_names` unless it fails."""
        section, action = self.page.actions[name]
        next_names = next_names or ([action.next_name] if action.next_name else [])
        if previous := self.jobs.get(section):
            self._update_values(self._get_defaults(previous.derived_names - set(action.parameters)), previous)
        try:
            arguments = self._parse_arguments(action) | ({"argument": argument} if argument else {})
        except InputError as error:
            self._add_job(section, action, {}).output = JobOutput(View(str(error), "error"))
        else:
            self._start_job(section, self._add_job(section, action, arguments), next_names)
        self._notify_change()

    def load_example(self, example: Example) -> None:
        section = self.page.actions[example.action_names[0]][0]
        for other in self.page.sections:
            self._discard_job(other)
        if callable(example.values):
            job = self._add_job(section, Action(_load_example_values, "Example"), {"load": example.values})
            job.dependencies, job.progress = set(self.page.fields), ProgressUpdate("Creating the example")
            self._start_job(section, job, example.action_names)
        else:
            changed_names = self._update_values(self._convert_updates(example.values))
            self._start_automatic_actions(changed_names, section)
            self.start_action(example.action_names[0], next_names=example.action_names[1:])
        self._notify_change()

    def stop_job(self, section: Section) -> None:
        if (job := self.jobs.get(section)) and job.output is None:
            job.stop.set()
            job.output = JobOutput(View("Stopped."))
            self._notify_change()

    def reset(self) -> None:
        """Discard every value, job and result."""
        for section in self.page.sections:
            self._discard_job(section)
        self._update_values(self._get_defaults(set(self.values)))
        self.upload_errors.clear()
        self._notify_change()

    async def find_file(self, url: str) -> Path | None:
        """Return the file that a current result offers at `url`, after creating it if it is deferred."""
        for job in [*self.jobs.values()]:
            if job.output and url in job.output.files:
                if job.output.files[url] is None:
                    context = replace(job.context, requested_download=url)
                    with self._visitor.pin_paths(*job.paths):
                        path = (await self._run_in_worker(job, context, lambda update: None)).files.get(url)
                    job.output = replace(job.output, files={**job.output.files, url: path})
                return job.output.files[url]
        return None

    def _parse_arguments(self, action: Action) -> dict[str, Any]:
        arguments = {}
        for name, is_required in action.parameters.items():
            if control := self.page.fields.get(name):
                if (value := control.parse_value(self.values[name])) is not None:
                    arguments[name] = value
                elif is_required:
                    raise InputError(f"“{control.label}” is empty: fill it in, or click an example")
        return arguments

    def _collect_resets(self, name: str) -> dict[str, Any]:
        """Return the default of each filled field that a change of `name` resets, directly or through another."""
        resets: dict[str, Any] = {}
        for other in self.page.fields[name].reset_names:
            if self.values[other] != (default := self.page.fields[other].default):
                resets |= {other: default, **self._collect_resets(other)}
        return resets

    def _get_defaults(self, names: set[str]) -> dict[str, Any]:
        return {name: self.page.fields[name].default for name in names}

    def _convert_updates(self, updates: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: describe_upload(self.page.fields[name], value) if isinstance(value, Path) else value
            for name, value in updates.items()
        }

    def _update_values(self, updates: Mapping[str, Any], source: Job | None = None) -> set[str]:
        """Apply `updates`, discard the stale jobs other than `source`, and return the names of the changed fields."""
        changed_names = {name for name, value in updates.items() if value != self.values[name]}
        self.values |= updates
        self.edited_names -= changed_names
        for name in changed_names:
            self.upload_errors.pop(name, None)
        for section, job in [*self.jobs.items()]:
            if job is not source and self.jobs.get(section) is job and job.dependencies & changed_names:
                self._discard_job(section)
                # An edit of one derived field, such as a program, makes the others part of the visitor's input.
                if (job.dependencies - job.derived_names) & changed_names:
                    changed_names |= self._update_values(self._get_defaults(job.derived_names - set(updates)), source)
        return changed_names

    def _start_automatic_actions(self, changed_names: set[str], excluded: Section | None = None) -> None:
        for name, (section, action) in self.page.actions.items():
            is_ready = all(self.values[key] for key, is_required in action.parameters.items() if is_required)
            is_stale = section not in self.jobs and changed_names.intersection(action.parameters)
            if not action.label and section is not excluded and is_ready and is_stale:
                self.start_action(name)

    def _discard_job(self, section: Section) -> None:
        if job := self.jobs.pop(section, None):
            job.stop.set()

    def _add_job(self, section: Section, action: Action, arguments: dict[str, Any]) -> Job:
        previous = self.jobs.get(section)
        # An automatic action whose inputs are unchanged runs to its end, as it loads what the next action needs.
        if previous and previous.action.label:
            self._discard_job(section)
        paths = [value for value in arguments.values() if isinstance(value, Path)]
        translator = MessageTranslator(
            {control.flag: control.label for control in self.page.fields.values() if control.flag},
            self.page.replacements,
            [path if path.is_dir() else path.parent for path in paths],
            "\n".join(value for value in arguments.values() if isinstance(value, str)),
        )
        visitor = self._visitor
        context = visitor.runner.make_context(visitor.allocate_directory(), visitor.cache_directory, translator)
        job = Job(action, arguments, replace(context, is_interactive=action.is_interactive), set(action.parameters))
        if previous and not previous.action.label and previous.output is None:
            job.stop, job.progress = previous.stop, previous.progress
        self.jobs[section] = job
        return job

    def _start_job(self, section: Section, job: Job, next_names: Sequence[str]) -> None:
        self._tasks[section] = asyncio.create_task(self._run_job(section, job, self._tasks.get(section), next_names))

    async def _run_job(
        self, section: Section, job: Job, previous: asyncio.Task[None] | None, next_names: Sequence[str]
    ) -> None:
        def show_progress(update: ProgressUpdate) -> None:
            if (current := self.jobs.get(section)) and current.stop is job.stop:
                current.progress = update._replace(message=job.context.translator.translate_error(update.message))
                self._notify_change()

        with self._visitor.pin_paths(*job.paths):
            if previous:
                # The previous job's worker has the models loaded.
                await asyncio.wait([previous])
            try:
                output = await self._run_in_worker(job, job.context, show_progress)
                updates = await asyncio.to_thread(self._convert_updates, output.value.updates)
            except JobStoppedError:
                return
            except JobFailedError as error:
                output, updates = _describe_failure(job, error), {}
            except (InputError, OSError) as error:
                output, updates = _describe_failure(job, JobFailedError(str(error))), {}
            if self.jobs.get(section) is not job or job.stop.is_set():
                return
            job.output = output
            job.dependencies |= set(updates)
            is_example = job.action.function is _load_example_values
            job.derived_names = {name for name in updates if self.page.fields[name].is_derived and not is_example}
            self._start_automatic_actions(self._update_values(updates, job), section)
            if next_names and output.value.severity not in ("error", "fail"):
                self.start_action(next_names[0], next_names=next_names[1:])
            self._notify_change()

    async def _run_in_worker(
        self, job: Job, context: JobContext, on_progress: Callable[[ProgressUpdate], None]
    ) -> JobOutput[View]:
        loop, runner = asyncio.get_running_loop(), self._visitor.runner

        def forward_progress(update: ProgressUpdate) -> None:
            loop.call_soon_threadsafe(on_progress, update)

        run = partial(
            runner.run_job, job.action.function, job.arguments, context, self._visitor.directory, forward_progress
        )
        return await loop.run_in_executor(runner.threads, run, job.stop)

    def get_error_span(self, job: Job) -> tuple[str, int, int] | None:
        """Return the name of the editor that `job` read, and the range of its text that caused an error."""
        controls = [self.page.fields.get(name) for name in job.arguments]
        editors = [control for kind in (CodeField, TextField) for control in controls if isinstance(control, kind)]
        span = job.output and job.output.value.error_span
        return (editors[0].name, *span) if span and editors else None

    def _notify_change(self) -> None:
        self.version += 1
        self.changed.set()
        self.changed = asyncio.Event()
        self._visitor.delete_unused_directories()


def _describe_failure(job: Job, error: JobFailedError) -> JobOutput[View]:
    return JobOutput(View(job.context.translator.translate_error(error.message), "error", error_span=error.span))


def _load_example_values(context: JobContext, load: Callable[[JobContext], Mapping[str, Any]]) -> View:
    return View("The example is loaded.", updates=load(context))
