// The requests of one page. Changes are sent one at a time and in order, so quick input is never dropped.

const HEARTBEAT_MILLISECONDS = 5 * 60_000;
const RETRY_MILLISECONDS = 3000;

export class Connection {
  #baseUrl;
  #onSend;
  #onState;
  #onAlert;
  #queue = Promise.resolve();
  #pendingCount = 0;
  #unsentValues = new Map();
  #poll = null;

  constructor(baseUrl, { onSend, onState, onAlert }) {
    [this.#baseUrl, this.#onSend, this.#onState, this.#onAlert] = [baseUrl, onSend, onState, onAlert];
  }

  start() {
    // Another tab may have changed the state. The heartbeat keeps an open page's work from expiring.
    const refresh = () => this.#pendingCount || this.#pollState("");
    addEventListener("focus", refresh);
    addEventListener("pageshow", (event) => event.persisted && refresh());
    addEventListener("beforeunload", (event) => this.#pendingCount && event.preventDefault());
    setInterval(refresh, HEARTBEAT_MILLISECONDS);
    refresh();
  }

  /** Queue a request, and resolve to whether it succeeded. Its state is rendered unless a later request is queued. */
  send(method, path, getBody = () => null, onProgress = null) {
    this.#poll?.abort();
    this.#unsentValues = new Map();
    this.#pendingCount++;
    this.#onSend();
    this.#queue = this.#queue.then(async () => {
      const state = await this.#request(method, path, getBody(), onProgress).catch((error) => this.#onAlert(error.message));
      if (state) this.#onAlert("");
      if (!--this.#pendingCount) {
        if (state) this.#applyState(state);
        else this.#pollState("", { keepsAlert: true });
      }
      return Boolean(state);
    });
    return this.#queue;
  }

  /** Queue a field's value. Consecutive edits that are still waiting are merged. */
  sendValue(name, value) {
    if (!this.#unsentValues.has(name)) {
      const values = new Map();
      this.send("PUT", `values/${name}`, () => {
        const body = JSON.stringify(values.get(name));
        values.clear();
        return body;
      });
      this.#unsentValues = values;
    }
    this.#unsentValues.set(name, typeof value === "string" ? value.toWellFormed() : value);
  }

  /** Queue an upload of `files`, which are [name, blob] pairs, in the format of `uploads.py`. */
  sendFiles(name, files, onProgress) {
    const manifest = JSON.stringify(files.map(([fileName, blob]) => [fileName, blob.size]));
    const body = new Blob([`${manifest}\n`, ...files.map(([, blob]) => blob)]);
    return this.send("PUT", `uploads/${name}`, () => body, onProgress);
  }

  /** Stop a section's job, without waiting for a queued upload. */
  async stopJob(index) {
    await this.#request("DELETE", `jobs/${index}`).catch((error) => this.#onAlert(error.message));
  }

  #applyState(state) {
    this.#onState(state);
    if (state.jobs.some((job) => job?.progress)) this.#pollState(state.version);
  }

  async #pollState(version, { keepsAlert = false } = {}) {
    this.#poll?.abort();
    const { signal } = (this.#poll = new AbortController());
    try {
      const state = await (await fetch(`${this.#baseUrl}/state?version=${version}`, { signal })).json();
      if (signal.aborted) return;
      if (!keepsAlert) this.#onAlert("");
      this.#applyState(state);
    } catch {
      if (signal.aborted) return;
      this.#onAlert("The server does not respond. Retrying…");
      setTimeout(() => signal.aborted || this.#pollState(""), RETRY_MILLISECONDS);
    }
  }

  // fetch does not report the progress of an upload.
  #request(method, path, body = null, onProgress = null) {
    return new Promise((resolve, reject) => {
      const request = new XMLHttpRequest();
      request.open(method, `${this.#baseUrl}/${path}`);
      request.setRequestHeader("X-Requested-With", "scenelogic");
      if (onProgress) request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
      request.onload = () =>
        request.status === 200 ? resolve(JSON.parse(request.response)) : reject(new Error(request.response));
      request.onerror = () => reject(new Error("The server does not respond, so the last change was not saved."));
      request.send(body);
    });
  }
}
