// A sortable table that draws only its first rows, however many it has.

const TABLE_STEP = 200;

class Table {
  // A column is {label, value(item), numeric, cell(item)}; `cell` and `onChoose` are optional.
  // `onOpen`, also optional, follows `onChoose` on Enter. `minor` columns go on a narrow screen.
  constructor(columns, items, onChoose, onOpen) {
    Object.assign(this, { columns, items: [...items], onChoose, onOpen });
    this.limit = TABLE_STEP;
    this.keep = () => true;
    this.headers = columns.map((column, i) =>
      el(`th${column.numeric ? ".number" : ""}${column.minor ? ".minor" : ""}`, { scope: "col" },
        el("button", { type: "button", onclick: () => this.sortBy(i) }, column.label)));
    this.body = el("tbody", { onkeydown: (event) => this.onKey(event) });
    this.more = el("button.button.more",
      { type: "button", tabindex: onChoose ? -1 : 0, onclick: () => this.showMore() });
    this.none = el("p.hint", "Nothing to show.");
    this.node = el("div.scroll",
      el("table", el("thead", el("tr", this.headers)), this.body), this.more, this.none);
    this.draw();
  }

  sortBy(index) {
    const { value, numeric } = this.columns[index];
    const before = this.headers[index].getAttribute("aria-sort");
    const descending = before ? before === "ascending" : numeric;
    for (const header of this.headers) header.removeAttribute("aria-sort");
    this.headers[index].setAttribute("aria-sort", descending ? "descending" : "ascending");
    const order = numeric ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
    this.items.sort((left, right) => {
      const a = value(left), b = value(right);
      if (a == null || b == null) return (a == null) - (b == null);
      return descending ? order(b, a) : order(a, b);
    });
    this.filter(this.keep, this.ifNone);
  }

  filter(keep, ifNone = "Nothing to show.") {
    this.ifNone = ifNone;
    this.none.textContent = visible(ifNone);
    this.keep = keep;
    this.limit = TABLE_STEP;
    this.draw();
    this.node.scrollTop = 0;
  }

  showMore() {
    this.limit *= 2;
    this.draw();
  }

  draw() {
    const kept = this.items.filter(this.keep);
    this.rows = new Map(kept.slice(0, this.limit).map((item) => [item, this.drawRow(item)]));
    this.body.replaceChildren();
    for (const row of this.rows.values()) this.body.append(row);
    this.more.textContent = `Show more of the other ${spell(kept.length - this.rows.size)}`;
    this.more.hidden = kept.length === this.rows.size;
    this.none.hidden = kept.length > 0;
    if (this.onChoose) this.mark(this.chosen);
  }

  drawRow(item) {
    const cells = this.columns.map(({ cell, numeric, minor, value }) => {
      const node = cell?.(item) ?? el(numeric ? "td.number" : "td.text", spell(value(item)));
      if (minor) node.classList.add("minor");
      return node;
    });
    return el("tr", this.onChoose ? { onclick: () => this.onChoose(item) } : {}, cells);
  }

  // The table is one stop for the Tab key; the arrows move within it.
  mark(chosen) {
    this.chosen = chosen;
    for (const [item, row] of this.rows) {
      row.tabIndex = -1;
      if (item === chosen) row.setAttribute("aria-current", "true");
      else row.removeAttribute("aria-current");
    }
    const stop = this.rows.get(chosen) ?? this.body.firstChild;
    if (stop) stop.tabIndex = 0;
  }

  // Scrolls the table, and never the page.
  reveal(item) {
    const row = this.rows.get(item), view = this.node;
    if (!row) return;
    const head = this.headers[0].offsetHeight;
    view.scrollTop = clamp(view.scrollTop,
      row.offsetTop + row.offsetHeight - view.clientHeight, row.offsetTop - head);
  }

  onKey(event) {
    const row = event.target;
    if (event.key === "ArrowDown" && !row.nextSibling && !this.more.hidden) this.showMore();
    const from = row.isConnected ? row : this.rows.get(this.chosen);
    const next = {
      ArrowDown: from?.nextSibling, ArrowUp: from?.previousSibling, Enter: from,
      Home: this.body.firstChild, End: this.body.lastChild,
    }[event.key];
    if (!next) return;
    event.preventDefault();
    next.focus();
    next.click();
    if (event.key === "Enter") this.onOpen?.();
  }
}

// Names and stacks may be long, and the rest is kept on one line.
function plainCell(key, value) {
  if (typeof value === "number") return el("td.number", spellAs(key, value));
  if (/(^|_)(stack|cause|by)$/.test(key) && value) return el("td.text.code", drawStack(value));
  if (/(^|_)function$/.test(key) && value) return el("td.text.code", drawName(value));
  const isCode = /^(source|instruction)$/.test(key) || /^0x/.test(value);
  return el(`td${String(value).length > 24 ? ".text" : ""}${isCode ? ".code" : ""}`, spell(value));
}

function plainTable({ columns, rows }) {
  const { node } = new Table(columns.map((key, i) => {
    const numeric = rows.some((row) => typeof row[i] === "number");
    const cell = (row) => numeric && row[i] == null ? null : plainCell(key, row[i]);
    return { label: labelOf(key), value: (row) => row[i], numeric, cell };
  }), rows);
  node.classList.add("plain-table");
  return node;
}
