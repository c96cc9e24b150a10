// The control for a file, several files or a directory, which are chosen or dropped.

const MAX_BYTES = Number(document.body.dataset.maxUploadBytes);
const MAX_FILES = Number(document.body.dataset.maxUploadFiles);

export class UploadControl {
  #localError = "";

  constructor(element, field) {
    [this.element, this.field] = [element, field];
    const inputs = [...element.querySelectorAll("input[type=file]")];
    element.querySelectorAll("[data-choose]").forEach((button, index) => {
      button.addEventListener("click", () => inputs[index].click());
    });
    for (const input of inputs) {
      input.addEventListener("change", () => {
        this.uploadFiles([...input.files].map((file) => [file.webkitRelativePath || file.name, file]));
        input.value = "";
      });
    }
    element.querySelector("[data-remove]").addEventListener("click", () => {
      this.#localError = "";
      field.sendValue(null);
    });
    element.addEventListener("dragover", (event) => event.preventDefault());
    element.addEventListener("drop", async (event) => {
      event.preventDefault();
      const entries = [...event.dataTransfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
      this.uploadFiles((await Promise.all(entries.map(listFiles))).flat());
    });
  }

  /** Upload `files`, which are [relative path, blob] pairs. */
  async uploadFiles(files) {
    if (!files.length) return;
    const byteCount = files.reduce((total, [, file]) => total + file.size, 0);
    const limit = byteCount > MAX_BYTES ? `${MAX_BYTES / 2 ** 30} GB` : files.length > MAX_FILES && `${MAX_FILES} files`;
    this.#localError = limit ? `the upload exceeds the limit of ${limit}` : "";
    this.#showError(this.#localError);
    if (limit) return;
    const progress = this.element.querySelector("progress");
    progress.hidden = false;
    // Once the bytes are sent, an indeterminate bar shows that the server is unpacking them.
    const showProgress = (fraction) => (fraction < 1 ? (progress.value = fraction) : progress.removeAttribute("value"));
    await this.field.sendFiles(files, showProgress);
    progress.hidden = true;
  }

  render(upload, { uploadError }) {
    Object.assign(this.element.querySelector(".summary"), { hidden: !upload, href: upload?.url ?? "", textContent: upload?.summary });
    this.element.querySelector("[data-remove]").hidden = !upload;
    if (upload) this.element.closest("details")?.setAttribute("open", "");
    this.#showError(this.#localError || uploadError);
    this.renderPreview(upload?.previewUrl ?? null);
  }

  renderPreview(url) {
    const image = this.element.querySelector("img");
    if (!image) return;
    image.hidden = !url;
    if (url && image.getAttribute("src") !== url) image.src = url;
  }

  #showError(message) {
    Object.assign(this.element.querySelector(".field-error"), { hidden: !message, textContent: `Error: ${message}` });
  }
}

/** Resolve to the [relative path, file] pairs under the dropped `entry`. */
async function listFiles(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise((...settle) => entry.file(...settle))]];
  const [reader, children] = [entry.createReader(), []];
  for (let batch; (batch = await new Promise((...settle) => reader.readEntries(...settle))).length; ) {
    children.push(...batch);
  }
  return (await Promise.all(children.map(listFiles))).flat();
}
