// Text boxes, lists, checkboxes and code editors. A control's `render` shows the value that the server holds.

const MAX_CODE_BYTES = 2 ** 21;

export class TextControl {
  constructor(element, field) {
    this.field = field;
    this.input = element.querySelector("textarea, select, input");
    this.input.addEventListener("input", () => this.sendText());
  }

  sendText() {
    this.field.sendValue(this.input.value);
  }

  appendText(text) {
    this.input.value = `${this.input.value} ${text}`.trim();
    this.sendText();
  }

  render(value, { errorSpan }) {
    if (this.input.value !== value) this.input.value = value;
    if (errorSpan && this.input.ariaInvalid !== "true") this.markSpan(value, errorSpan);
    this.input.ariaInvalid = String(Boolean(errorSpan));
  }

  /** Select the range `span` of `text`, which counts code points. */
  markSpan(text, span) {
    const [start, end] = span.map((index) => [...text].slice(0, index).join("").length);
    this.input.focus();
    this.input.setSelectionRange(start, end);
    return [start, end];
  }
}

export class CheckboxControl {
  constructor(element, field) {
    this.input = element.querySelector("input");
    this.input.addEventListener("change", () => field.sendValue(this.input.checked));
  }

  render(value) {
    this.input.checked = value;
  }
}

/** A transparent text area over a copy of its text, in which an error's span is marked. */
export class CodeControl extends TextControl {
  constructor(element, field) {
    super(element, field);
    this.backdrop = element.querySelector("pre");
    this.input.addEventListener("scroll", () => (this.backdrop.scrollTop = this.input.scrollTop));
    const fileInput = element.querySelector("input[type=file]");
    element.querySelector("[data-choose]").addEventListener("click", () => fileInput.click());
    fileInput.addEventListener("change", async () => {
      const [file] = fileInput.files;
      const isTooLarge = file.size > MAX_CODE_BYTES;
      this.input.setCustomValidity(isTooLarge ? `${file.name} is larger than the limit of 2 MB.` : "");
      if (this.input.reportValidity()) this.input.value = await file.text();
      fileInput.value = "";
      this.sendText();
    });
  }

  sendText() {
    this.backdrop.replaceChildren();
    super.sendText();
  }

  render(value, status) {
    if (!status.errorSpan) this.backdrop.replaceChildren();
    super.render(value, status);
  }

  markSpan(text, span) {
    const [start, end] = super.markSpan(text, span);
    const mark = Object.assign(document.createElement("mark"), { textContent: text.slice(start, end) || " " });
    this.backdrop.replaceChildren(text.slice(0, start), mark, `${text.slice(end)}\n`);
    // The mark shows the span, so the caret goes to its start and a keystroke deletes nothing.
    this.input.setSelectionRange(start, start);
    this.input.scrollTop = mark.offsetTop - this.input.clientHeight / 2;
    this.backdrop.scrollTop = this.input.scrollTop;
  }
}
