// One function, by source line or by instruction.

class Listing {
  constructor(profile) {
    this.profile = profile;
    this.prefersSource = true;
    this.about = el("span.about.clip");
    this.view = el("div.scroll.listing", { tabindex: 0, role: "group", "aria-label": "Listing" });
    const button = (label, prefersSource) => el("button.button", {
      type: "button",
      onclick: () => {
        this.prefersSource = prefersSource;
        this.show(this.fn);
      },
    }, label);
    this.buttons = [button("Source", true), button("Instructions", false)];
    this.node = card("Annotated", this.about, this.buttons, this.view);
  }

  show(fn) {
    this.fn = fn;
    this.about.textContent = visible(fn.name);
    const listing = this.profile.listings[fn.index];
    const hasSource = listing?.source.rows.length > 0;
    const bySource = hasSource && this.prefersSource;
    this.buttons[0].disabled = !hasSource;
    this.buttons[0].setAttribute("aria-pressed", bySource);
    this.buttons[1].setAttribute("aria-pressed", !bySource);
    this.view.replaceChildren(listing ? this.draw(listing, bySource) : this.explainAbsence());
    const hottest = this.view.querySelector(".hottest");
    this.view.scrollTop = 0;
    if (hottest) {
      const offset = hottest.getBoundingClientRect().top - this.view.getBoundingClientRect().top;
      this.view.scrollTop = offset - this.view.clientHeight / 2;
    }
  }

  explainAbsence() {
    const { unit, listings } = this.profile;
    return el("p.hint", !this.fn.own ? `This function has no ${unit} of its own here.`
      : `The page holds the ${spell(listings.length)} costliest functions. ` +
        "For this one, report again with --function NAME or a larger --top.");
  }

  draw(listing, bySource) {
    const instructions = records(listing.instructions);
    const lines = new Map(records(listing.source).map((line) =>
      [`${line.file}:${line.line}`, { ...line, count: 0, instructions: [] }]));
    const lineless = { text: "(code with no source line here)", count: 0, instructions: [] };
    for (const instruction of instructions) {
      instruction.source = lines.get(`${instruction.file}:${instruction.line}`) ?? lineless;
      instruction.source.count += instruction.count;
      instruction.source.instructions.push(instruction);
    }
    const shown = bySource ? [...lines.values()] : instructions;
    if (bySource && lineless.instructions.length) shown.push(lineless);
    this.most = shown.reduce((most, row) => Math.max(most, row.count), 1);
    return el("div", { style: { "--digits": spell(this.most).length } },
      !lines.size && el("p.file", "No source: there is no debug information, or the file is " +
        "missing or has changed."),
      listing.left_out > 0 && el("p.file",
        `${spell(listing.left_out)} instructions with a count of 0 are left out.`),
      bySource ? this.drawLines(shown) : this.drawInstructions(instructions));
  }

  row(selector, attributes, count, where, ...content) {
    const row = el(selector, { ...attributes, style: { "--weight": count / this.most } },
      el("span.count", count ? spell(count) : ""),
      el("span.percent", count ? percent(count, this.fn.own) : ""),
      el("span.where", where), content);
    row.classList.toggle("idle", !count);
    row.classList.toggle("hottest", count === this.most);
    return row;
  }

  drawInstruction({ address, count, text, callee, taken, not_taken: notTaken }) {
    return this.row("div.row.instruction", {}, count, address.slice(2),
      el("span", text || "(not recorded)"),
      callee != null && el("span.aside", callee),
      taken + notTaken > 0 && el("span.aside", `taken ${percent(taken, taken + notTaken)}`));
  }

  drawInstructions(instructions) {
    return instructions.map((instruction, i) => {
      const { file, line, source } = instruction, before = instructions[i - 1];
      const isNewLine = file != null && (file !== before?.file || line !== before.line);
      const place = isNewLine && `${this.profile.files[file].split("/").pop()}:${line}`;
      return [isNewLine && el("p.file", place, "  ", source.line ? source.text.trim() : ""),
        this.drawInstruction(instruction)];
    });
  }

  drawLines(lines) {
    return lines.map((line, i) => {
      const before = lines[i - 1];
      const isNewFile = line.line && line.file !== before?.file;
      const heading = isNewFile ? el("p.file.path", this.profile.files[line.file])
        : line.line !== before.line + 1 && el("div.gap");
      const opens = line.instructions.length > 0;
      const attributes = !opens ? {} : {
        type: "button", "aria-expanded": false, title: "Show or hide its instructions",
        onclick: (event) => this.toggle(event.currentTarget, line),
      };
      return [heading, this.row(opens ? "button.row" : "div.row", attributes, line.count,
        line.line, el("span", line.text))];
    });
  }

  toggle(row, line) {
    const wasOpen = row.getAttribute("aria-expanded") === "true";
    row.setAttribute("aria-expanded", !wasOpen);
    if (wasOpen) row.nextSibling.remove();
    else row.after(el("div.inner", line.instructions.map((one) => this.drawInstruction(one))));
  }
}
