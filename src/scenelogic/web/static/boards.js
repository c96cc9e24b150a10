// Grids on which blocks are placed by clicking. The value is JSON: a list of {size, blocks: [[column, row, color]]}.

const COLUMN_COUNT = 11;
const ROW_COUNT = 8;
const MAX_BOARD_COUNT = 8;
const COLORS = { red: "#c0392b", blue: "#2563c9", green: "#1e7e45", yellow: "#e8c21a", white: "#f4f4f4", gray: "#6b7280" };

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function paintBlock(element, color) {
  element.style.background = COLORS[color] ?? "";
  element.style.color = ["yellow", "white"].includes(color) ? "black" : "white";
}

export class BoardsControl {
  #boards = [];
  #color = "red";

  constructor(element, field) {
    [this.container, this.field] = [element.querySelector(".boards"), field];
    for (const color of Object.keys(COLORS)) {
      const swatch = createElement("input", { type: "radio", name: "color", ariaLabel: color, title: color });
      swatch.checked = color === this.#color;
      swatch.addEventListener("change", () => (this.#color = color));
      paintBlock(swatch, color);
      element.querySelector(".palette").append(swatch);
    }
    element.querySelector("[data-add]").addEventListener("click", () => {
      const size = String((parseInt(this.#boards.at(-1).size) || this.#boards.length) + 1);
      if (this.#boards.length < MAX_BOARD_COUNT) this.#boards.push({ size, blocks: [] });
      this.#sendBoards();
    });
    element.querySelector("[data-clear]").addEventListener("click", () => {
      for (const board of this.#boards) board.blocks = [];
      this.#sendBoards();
    });
  }

  describeUnsavedWork() {
    return this.#boards.some((board) => board.blocks.length) && "the blocks on your boards";
  }

  render(value) {
    this.#boards = JSON.parse(value);
    this.#renderBoards();
  }

  #sendBoards() {
    this.#renderBoards();
    this.field.sendValue(JSON.stringify(this.#boards));
  }

  /** Update the cells in place, so that a click in progress keeps its target. */
  #renderBoards() {
    const elements = this.container.children;
    while (elements.length > this.#boards.length) this.container.lastChild.remove();
    while (elements.length < this.#boards.length) this.container.append(this.#createBoard(elements.length));
    this.#boards.forEach(({ size, blocks }, index) => {
      const sizeInput = elements[index].querySelector("input");
      if (sizeInput.value !== size) sizeInput.value = size;
      for (const cell of elements[index].querySelectorAll("button")) {
        const order = blocks.findIndex(([column, row]) => cell.value === `${column},${row}`);
        Object.assign(cell, { textContent: order < 0 ? "" : order + 1, ariaPressed: String(order >= 0) });
        paintBlock(cell, blocks[order]?.[2]);
      }
    });
  }

  #createBoard(index) {
    const sizeInput = createElement("input", { type: "text", ariaLabel: `Size of board ${index + 1}` });
    sizeInput.addEventListener("input", () => {
      this.#boards[index].size = sizeInput.value;
      this.#sendBoards();
    });
    const grid = createElement("div", { className: "grid" });
    grid.style.gridTemplateColumns = `repeat(${COLUMN_COUNT}, 1fr)`;
    for (let row = ROW_COUNT - 1; row >= 0; row--) {
      for (let column = 0; column < COLUMN_COUNT; column++) {
        const ariaLabel = `Board ${index + 1}, column ${column + 1}, row ${row + 1}`;
        const cell = createElement("button", { type: "button", value: `${column},${row}`, ariaLabel });
        cell.addEventListener("click", () => this.#toggleBlock(index, column, row));
        grid.append(cell);
      }
    }
    return createElement("div", { className: "board" }, createElement("label", {}, `Board ${index + 1}: size `, sizeInput), grid);
  }

  /** Place a block, recolour it, or remove it if it already has the selected colour. */
  #toggleBlock(index, column, row) {
    const { blocks } = this.#boards[index];
    const order = blocks.findIndex((block) => block[0] === column && block[1] === row);
    if (order < 0) blocks.push([column, row, this.#color]);
    else if (blocks[order][2] === this.#color) blocks.splice(order, 1);
    else blocks[order][2] = this.#color;
    this.#sendBoards();
  }
}
