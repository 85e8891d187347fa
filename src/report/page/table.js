// A sortable table that draws only its first rows, however many it has.

const TABLE_STEP = 200;

class Table {
  // A column is {label, value(item), numeric, cell(item)}; `cell` and `onChoose` are optional.
  constructor(columns, items, onChoose) {
    Object.assign(this, { columns, items: [...items], onChoose });
    this.limit = TABLE_STEP;
    this.keep = () => true;
    this.headers = columns.map((column, i) =>
      el(column.numeric ? "th.number" : "th", { scope: "col" },
        el("button", { type: "button", onclick: () => this.sortBy(i) }, column.label)));
    this.body = el("tbody", { onkeydown: (event) => this.onKey(event) });
    this.more = el("button.button.more", { type: "button", onclick: () => this.showMore() });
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
    this.filter(this.keep);
  }

  filter(keep) {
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
    const cells = this.columns.map(({ cell, numeric, value }) =>
      cell?.(item) ?? (numeric ? el("td.number", spell(value(item)))
        : el("td.text", { title: value(item) }, spell(value(item)))));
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
  }
}

function plainTable({ columns, rows }) {
  return new Table(columns.map((key, i) => ({
    label: labelOf(key),
    value: (row) => row[i],
    numeric: rows.some((row) => typeof row[i] === "number"),
  })), rows).node;
}
