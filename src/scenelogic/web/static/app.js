// Keeps a page's controls and results in step with the server, which holds the visitor's state.

import { BoardsControl } from "./boards.js";
import { Connection } from "./connection.js";
import { CheckboxControl, CodeControl, TextControl } from "./controls.js";
import { DrawingControl } from "./drawing.js";
import { OutputPanel } from "./output.js";
import { UploadControl } from "./uploads.js";

const CONTROL_CLASSES = {
  BoardsField: BoardsControl,
  CheckboxField: CheckboxControl,
  CodeField: CodeControl,
  DirectoryField: UploadControl,
  DrawingField: DrawingControl,
  ImageField: UploadControl,
  UploadField: UploadControl,
};

const main = document.querySelector("main");
const connection = new Connection(`/api/${document.body.dataset.page}`, {
  onSend: () => (main.dataset.idle = false),
  onState: renderState,
  onAlert: showAlert,
});
const panels = [...document.querySelectorAll("section")].map(
  (section, index) => new OutputPanel(section, () => connection.stopJob(index)),
);
const controls = new Map(
  [...document.querySelectorAll("[data-field]")].map((element) => {
    const { field: name, kind } = element.dataset;
    return [name, new (CONTROL_CLASSES[kind] ?? TextControl)(element, bindField(name))];
  }),
);
let editedNames = new Set();

/** Return the callbacks through which the control for the field `name` reports changes. */
function bindField(name) {
  // A stale result disappears at once, without waiting for the server.
  const invalidateResults = () => {
    editedNames.add(name);
    for (const panel of panels) panel.invalidate(name);
  };
  return {
    confirmDiscard,
    sendValue(value) {
      invalidateResults();
      connection.sendValue(name, value);
    },
    sendFiles(files, onProgress) {
      invalidateResults();
      return connection.sendFiles(name, files, onProgress);
    },
  };
}

function renderState(state) {
  editedNames = new Set(state.editedNames);
  // After a reload, the options that the visitor has set are not hidden.
  for (const name of main.dataset.idle ? [] : editedNames) {
    document.querySelector(`[data-field="${name}"]`).closest("details")?.setAttribute("open", "");
  }
  const spans = state.jobs.map((job) => job?.errorSpan).filter(Boolean);
  for (const [name, control] of controls) {
    const errorSpan = spans.find(([fieldName]) => fieldName === name)?.slice(1);
    control.render(state.values[name], { errorSpan, uploadError: state.uploadErrors[name] });
  }
  state.jobs.forEach((job, index) => panels[index].render(job));
  main.dataset.idle = !state.jobs.some((job) => job?.progress);
}

function showAlert(message) {
  Object.assign(document.getElementById("alert"), { textContent: message, hidden: !message });
}

/** Resolve to whether the visitor agrees to the loss that `message` describes. */
function confirmDiscard(message) {
  const dialog = document.querySelector("dialog");
  dialog.querySelector("p").textContent = message;
  dialog.showModal();
  return new Promise((resolve) => (dialog.onsubmit = (event) => resolve(event.submitter.value === "discard")));
}

async function loadExample(index) {
  const work = [...editedNames].map((name) => controls.get(name).describeUnsavedWork?.()).filter(Boolean);
  if (!work.length || (await confirmDiscard(`The example replaces ${work.join(" and ")}.`))) {
    connection.send("POST", `examples/${index}`);
  }
}

document.addEventListener("click", async (event) => {
  const button = event.target.closest("button");
  const { action, argument = "", example, appendTo, text, targetPage, targetField } = button?.dataset ?? {};
  if (action) {
    connection.send("POST", `actions/${action}?${new URLSearchParams({ argument })}`);
    panels.find((panel) => panel.section.contains(button)).scrollToResult();
  } else if (example) {
    loadExample(example);
  } else if (targetPage) {
    const { field } = button.closest("section").querySelector("[data-field]").dataset;
    const query = new URLSearchParams({ page: targetPage, field: targetField });
    if (await connection.send("POST", `uploads/${field}/transfers?${query}`)) location.assign(`/${targetPage}`);
  } else if (appendTo) {
    controls.get(appendTo).appendText(text);
  } else if (button?.id === "reset" && (await confirmDiscard("This deletes the page's inputs and results."))) {
    connection.send("DELETE", "state");
  }
});

// Enter in a text box, or Ctrl+Enter in an editor, runs the first action that reads the field.
document.addEventListener("keydown", (event) => {
  const name = event.target.closest("[data-field]")?.dataset.field;
  const isSubmit = event.target.matches("input[type=text], .TextField textarea") || event.ctrlKey || event.metaKey;
  if (event.key === "Enter" && name && isSubmit && !event.isComposing) {
    event.preventDefault();
    event.target.closest("form").querySelector(`[data-parameters~="${name}"]`)?.click();
  }
});
document.addEventListener("submit", (event) => event.target.method === "dialog" || event.preventDefault());

// A pasted image goes to the page's first image field.
document.addEventListener("paste", (event) => {
  const name = document.querySelector(".ImageField, .DrawingField")?.dataset.field;
  const files = [...event.clipboardData.files].filter((file) => file.type.startsWith("image/"));
  if (name && files.length && !event.clipboardData.getData("text")) controls.get(name).uploadFiles([[files[0].name, files[0]]]);
});

connection.start();
