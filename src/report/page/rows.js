// A list of rows of one height, of any length: only those in view are elements. It is one stop for
// the Tab key, with a cursor that the arrows move.

const ROW_HEIGHT = 20;

class Rows {
  static count = 0;

  // `drawRow(item)` makes an element, and `onOpen(item)` answers a click or Enter.
  constructor(label, drawRow, onOpen) {
    Object.assign(this, { drawRow, onOpen, items: [], cursor: 0, id: `rows${Rows.count++}` });
    this.window = el("div.window");
    this.spacer = el("div", this.window);
    this.node = el("div.scroll.rows", {
      tabindex: 0, role: "listbox", "aria-label": label,
      onscroll: () => this.draw(),
      onkeydown: (event) => this.onKey(event),
      onclick: (event) => this.onClick(event),
    }, this.spacer);
    new ResizeObserver(() => this.draw()).observe(this.node);
  }

  // Keeps the scroll position, unless it is given a row to put in the middle.
  show(items, middle) {
    this.items = items;
    this.cursor = clamp(middle ?? this.cursor, 0, items.length - 1);
    this.spacer.style.height = items.length * ROW_HEIGHT + "px";
    if (middle != null) this.node.scrollTo(0, middle * ROW_HEIGHT - this.node.clientHeight / 2);
    this.draw();
  }

  draw() {
    const MARGIN = 10;
    const first = Math.max(0, Math.floor(this.node.scrollTop / ROW_HEIGHT) - MARGIN);
    const count = Math.ceil(this.node.clientHeight / ROW_HEIGHT) + 2 * MARGIN;
    this.window.style.top = first * ROW_HEIGHT + "px";
    this.window.replaceChildren(...this.items.slice(first, first + count).map((item, i) => {
      const row = Object.assign(this.drawRow(item), { index: first + i });
      row.setAttribute("role", "option");
      row.setAttribute("aria-selected", row.index === this.cursor);
      if (row.index === this.cursor) row.id = this.id;
      return row;
    }));
    this.node.setAttribute("aria-activedescendant", this.id);
  }

  moveTo(index) {
    const { node } = this;
    this.cursor = clamp(index, 0, this.items.length - 1);
    node.scrollTop = clamp(node.scrollTop,
      (this.cursor + 2) * ROW_HEIGHT - node.clientHeight, (this.cursor - 1) * ROW_HEIGHT);
    this.draw();
  }

  onClick({ target }) {
    const row = target.closest("[role=option]");
    if (!row || !getSelection().isCollapsed) return;
    this.cursor = row.index;
    this.draw();
    this.onOpen(this.items[this.cursor]);
  }

  onKey(event) {
    const page = Math.floor(this.node.clientHeight / ROW_HEIGHT) - 1;
    const by = (rows) => () => this.moveTo(this.cursor + rows);
    dispatchKey(event, {
      ArrowDown: by(1), ArrowUp: by(-1), PageDown: by(page), PageUp: by(-page),
      End: by(Infinity), Home: by(-Infinity),
      Enter: () => this.items.length && this.onOpen(this.items[this.cursor]),
    });
  }
}
