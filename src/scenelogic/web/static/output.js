// A section's output: the progress of its job, or the result's HTML, which the server renders and escapes.

export class OutputPanel {
  #job = null;
  #shownId = null;
  #startTime = 0;

  constructor(section, stopJob) {
    this.section = section;
    this.result = section.querySelector(".result");
    this.running = section.querySelector(".running");
    this.running.querySelector("button").addEventListener("click", stopJob);
    this.result.addEventListener("click", (event) => {
      const highlight = event.target.closest(".highlight");
      if (highlight) selectHighlight(highlight.closest(".overlay"), highlight.ariaPressed === "true" ? null : highlight);
    });
    setInterval(() => this.running.hidden || this.#renderElapsedTime(), 1000);
  }

  /** Remove the result if it depends on the field `name`. */
  invalidate(name) {
    if (!this.#job?.dependencies.includes(name)) return;
    // Buttons that append to the field stay in position, so that quick clicks on them all count.
    if (this.result.querySelector(`[data-append-to="${name}"]`)) this.result.parentElement.classList.add("updating");
    else this.render(null);
  }

  /** On a narrow screen the result is below the form, and may be out of view. */
  scrollToResult() {
    const { top } = this.result.parentElement.getBoundingClientRect();
    if (top < 0 || top > innerHeight - 120) scrollBy({ top: top - innerHeight / 3, behavior: "smooth" });
  }

  render(job) {
    this.#job = job;
    this.running.hidden = !job?.progress;
    if (job?.progress) {
      const { message, imageUrl } = job.progress;
      this.#startTime = performance.now() - job.seconds * 1000;
      this.#renderElapsedTime();
      this.running.querySelector("p").textContent = message;
      Object.assign(this.running.querySelector("img"), { hidden: !imageUrl, src: imageUrl ?? "data:," });
    }
    const { classList } = this.result.parentElement;
    if (job?.progress && classList.contains("updating")) return;
    classList.remove("updating");
    const id = job?.html ? job.id : null;
    if (id === this.#shownId) return;
    this.#shownId = id;
    this.result.innerHTML = job?.html ?? "";
    for (const overlay of this.result.querySelectorAll(".overlay")) {
      selectHighlight(overlay, overlay.querySelector("[aria-pressed=true]"));
    }
    for (const frame of this.result.querySelectorAll("iframe")) frame.addEventListener("load", () => fitFrame(frame));
  }

  #renderElapsedTime() {
    this.running.querySelector("time").textContent = `${Math.floor((performance.now() - this.#startTime) / 1000)} s`;
  }
}

/** Show only the objects of the list item `selected`, or all of them if it is null or names none. */
function selectHighlight(overlay, selected) {
  const ids = selected?.dataset.objects?.split(" ");
  for (const item of overlay.querySelectorAll(".highlight")) item.ariaPressed = String(item === selected);
  for (const marker of overlay.querySelectorAll("[data-object]")) {
    marker.classList.toggle("unselected", Boolean(ids) && !ids.includes(marker.dataset.object));
  }
  overlay.classList.toggle("filtered", Boolean(ids));
}

/** Keep a report's frame as tall as its content, and hide the title if the page already shows it. */
function fitFrame(frame) {
  const root = frame.contentDocument.documentElement;
  root.classList.toggle("embedded", !("showsHeading" in frame.dataset));
  new ResizeObserver(() => (frame.style.height = `${root.offsetHeight}px`)).observe(root);
}
