// An image field whose preview is a canvas, which can be painted unless it shows a file.
// Each stroke uploads the canvas as the field's image.

import { UploadControl } from "./uploads.js";

const BLANK_SIDE = 512;
const FILE_NAME = "drawing.png";

export class DrawingControl extends UploadControl {
  #previewUrl;
  #isPainted = false;
  #isCanvasCurrent = false;
  #lastPoint = null;

  constructor(element, field) {
    super(element, field);
    this.canvas = element.querySelector("canvas");
    this.context = this.canvas.getContext("2d");
    this.canvas.addEventListener("pointerdown", (event) => {
      this.canvas.setPointerCapture(event.pointerId);
      this.#lastPoint = this.#getPoint(event);
      this.#paintSegment(event);
    });
    this.canvas.addEventListener("pointermove", (event) => this.#lastPoint && this.#paintSegment(event));
    this.canvas.addEventListener("lostpointercapture", () => {
      this.#lastPoint = null;
      // toDataURL is synchronous, so the upload is queued before any later click.
      const bytes = Uint8Array.from(atob(this.canvas.toDataURL().split(",")[1]), (character) => character.charCodeAt(0));
      super.uploadFiles([[FILE_NAME, new Blob([bytes])]]);
      this.#isCanvasCurrent = true;
    });
  }

  uploadFiles(files) {
    this.#isCanvasCurrent = false;
    return super.uploadFiles(files);
  }

  describeUnsavedWork() {
    return this.#isPainted && "your drawing";
  }

  render(upload, status) {
    this.#isPainted = Boolean(upload?.summary.startsWith(FILE_NAME));
    // A touch on an uploaded image must scroll the page, not replace the image.
    this.canvas.inert = this.element.querySelector(".brush").hidden = Boolean(upload) && !this.#isPainted;
    super.render(upload, status);
  }

  async renderPreview(url) {
    if (url === this.#previewUrl) return;
    const isOwnUpload = this.#isCanvasCurrent && this.#isPainted;
    [this.#previewUrl, this.#isCanvasCurrent] = [url, false];
    if (isOwnUpload || this.#lastPoint) return;
    const image = url && (await createImageBitmap(await (await fetch(url)).blob()));
    if (url !== this.#previewUrl) return;
    Object.assign(this.canvas, { width: image?.width ?? BLANK_SIDE, height: image?.height ?? BLANK_SIDE });
    this.context.fillStyle = "white";
    this.context.fillRect(0, 0, this.canvas.width, this.canvas.height);
    if (image) this.context.drawImage(image, 0, 0);
  }

  #getPoint(event) {
    const box = this.canvas.getBoundingClientRect();
    const scale = this.canvas.width / box.width;
    return [(event.clientX - box.left) * scale, (event.clientY - box.top) * scale];
  }

  #paintSegment(event) {
    Object.assign(this.context, {
      lineWidth: this.element.querySelector("input[type=range]").value,
      strokeStyle: this.element.querySelector("input[type=color]").value,
      lineCap: "round",
    });
    this.context.beginPath();
    this.context.moveTo(...this.#lastPoint);
    this.context.lineTo(...(this.#lastPoint = this.#getPoint(event)));
    this.context.stroke();
  }
}
