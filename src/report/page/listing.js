// One function, by source line or by instruction.

// A listing's instructions, and its lines, each of which holds those that came from it.
function readListing(listing) {
  const instructions = records(listing.instructions);
  const newLine = (line) => ({ ...line, count: 0, instructions: [] });
  const lines = new Map(records(listing.source).map((line) =>
    [`${line.file}:${line.line}`, newLine(line)]));
  const lineless = newLine({ text: "(code with no source line here)" });
  for (const instruction of instructions) {
    instruction.source = lines.get(`${instruction.file}:${instruction.line}`) ?? lineless;
    instruction.source.count += instruction.count;
    instruction.source.instructions.push(instruction);
  }
  const hasSource = lines.size > 0;
  if (hasSource && lineless.instructions.length) lines.set(null, lineless);
  return { instructions, lines: [...lines.values()], hasSource, leftOut: listing.left_out };
}

class Listing {
  constructor(profile) {
    this.profile = profile;
    this.prefersSource = true;
    this.about = el("span.about.code");
    this.remark = el("p.hint");
    this.rows = new Rows("Listing. Enter opens a line; n goes to the next hottest.",
      (item) => this.drawItem(item), (item) => this.toggle(item));
    this.rows.node.classList.add("listing");
    this.rows.node.addEventListener("keydown", (event) =>
      dispatchKey(event, { n: () => this.visitHot(1), N: () => this.visitHot(-1) }));
    this.buttons = [true, false].map((prefersSource) =>
      button(prefersSource ? "Source" : "Instructions", () => {
        this.prefersSource = prefersSource;
        this.show(this.chosen);
      }));
    // The rows come first for the Tab key, so that they follow the table of functions.
    this.node = card("Annotated", this.about, el("span.switch", this.buttons), this.remark);
    this.node.prepend(this.rows.node);
    this.node.classList.add("annotated");
  }

  // An inlined function's code lies in the one that it was inlined into.
  show(chosen) {
    let fn = this.chosen = chosen;
    for (let steps = 0; fn.inlined && fn.callers.length && steps < 100; steps++) fn = fn.callers[0].fn;
    if (fn.inlined && this.profile.listings.length === 1) [fn] = this.profile.functions;
    this.about.replaceChildren(visible(fitName(fn.name, 60)));
    this.about.title = visible(fn.full_name ?? fn.name);
    const listing = this.profile.listings[fn.index];
    this.code = listing && readListing(listing);
    this.bySource = Boolean(this.code?.hasSource && this.prefersSource);
    this.buttons[0].disabled = !this.code?.hasSource;
    this.buttons[0].setAttribute("aria-pressed", this.bySource);
    this.buttons[1].setAttribute("aria-pressed", !this.bySource);
    this.remark.textContent = visible(this.remarks(fn).filter(Boolean).join(" "));
    this.remark.hidden = !this.remark.textContent;

    const shown = (this.bySource ? this.code.lines : this.code?.instructions) ?? [];
    this.hot = shown.filter(({ count }) => count).sort((a, b) => b.count - a.count);
    this.total = this.hot.reduce((sum, { count }) => sum + count, 0);
    this.rank = 0;
    const last = this.code?.instructions.at(-1);
    this.rows.node.style.setProperty("--digits", Math.max(this.profile.figure(this.hot[0]?.count ?? 0).length, 7));
    this.rows.node.style.setProperty("--address", (last?.address.length ?? 2) - 2);
    const items = this.items();
    this.rows.show(items, Math.max(items.indexOf(this.hot[0]), 0));
  }

  remarks(fn) {
    const { unit, listings } = this.profile;
    if (fn.inlined) return ["This function was inlined. Its code is in the functions that hold it."];
    if (!this.code) {
      return [!fn.own ? `This function has no ${unit} of its own here.`
        : `The page holds the ${spell(listings.length)} costliest functions. ` +
          "For this one, report again with --function NAME or a larger --top."];
    }
    return [
      fn !== this.chosen && `${fitName(this.chosen.name, 60)} was inlined into this function.`,
      !this.code.hasSource &&
        "No source: there is no debug information, or the file is missing or has changed.",
      this.code.leftOut > 0 &&
        `${spell(this.code.leftOut)} instructions with a count of 0 are left out.`,
    ];
  }

  items() {
    if (!this.code) return [];
    const { lines, instructions } = this.code, { files } = this.profile;
    if (this.bySource) {
      return lines.flatMap((line, i) => {
        const before = lines[i - 1], isNewFile = line.line && line.file !== before?.file;
        const heading = isNewFile ? { heading: files[line.file] }
          : line.line !== before.line + 1 && { heading: "\u22ef" };
        return [heading || [], line, line.open ? line.instructions : []].flat();
      });
    }
    return instructions.flatMap((instruction, i) => {
      const { file, line, source } = instruction, before = instructions[i - 1];
      if (file == null || (file === before?.file && line === before.line)) return instruction;
      const text = source.line ? source.text.trim() : "";
      return [{ heading: `${files[file].split("/").pop()}:${line}  ${text}` }, instruction];
    });
  }

  drawItem(item) {
    if (item.heading) return el("div.row.heading", item.heading);
    const { count, address, text, callee, taken, not_taken: notTaken } = item;
    const row = el(address ? "div.row.instruction" : "div.row",
      { style: { "--weight": count / (this.hot[0]?.count ?? 1) } },
      el("span.count", count ? this.profile.figure(count) : ""),
      el("span.percent", count ? percent(count, this.total) : ""),
      el("span.where", address ? address.slice(2) : item.line),
      el("span", address ? text || "(not recorded)" : text),
      callee != null && el("span.aside", callee),
      taken + notTaken > 0 && el("span.aside", `taken ${percent(taken, taken + notTaken)}`));
    row.classList.toggle("idle", !count);
    row.classList.toggle("inner", Boolean(address && this.bySource));
    row.classList.toggle("hottest", item === this.hot[0]);
    if (item.instructions?.length) row.setAttribute("aria-expanded", Boolean(item.open));
    return row;
  }

  toggle(item) {
    if (!item.instructions?.length) return;
    item.open = !item.open;
    this.rows.show(this.items());
  }

  visitHot(step) {
    if (!this.hot.length) return;
    this.rank = clamp(this.rank + step, 0, this.hot.length - 1);
    this.rows.show(this.rows.items, this.rows.items.indexOf(this.hot[this.rank]));
  }
}
