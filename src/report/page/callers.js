// The chosen function between those that call it and those that it calls.

class Callers {
  constructor(profile, onChoose) {
    this.profile = profile;
    const side = (label) => new Rows(label, (link) => this.drawLink(link), ({ fn }) => onChoose(fn));
    this.sides = { callers: side("Callers"), callees: side("Callees") };
    this.titles = { callers: el("h3"), callees: el("h3") };
    this.middle = el("div.chosen", { "aria-live": "polite" });
    const column = (key) => el(`div.${key}`, this.titles[key], this.sides[key].node);
    const about = profile.links_left_out
      ? `the ${spell(profile.links_left_out)} cheapest pairs in the program are left out`
      : "as shares of the chosen function with its callees";
    this.node = card("Callers and callees", about, null,
      el("div.neighbours", column("callers"), this.middle, column("callees")));
  }

  show(fn) {
    const { unit, figure, total, flame_total: whole } = this.profile;
    this.fn = fn;
    this.middle.replaceChildren(el("p.code", drawFunction(fn)), el("p.muted", fn.module),
      factList([
        [`own ${unit}`, `${figure(fn.own)} (${percent(fn.own, total)})`],
        ["with callees", percent(fn.inclusive, whole)],
        ...fn.calls == null ? [] : [["calls", fn.calls]],
      ]));
    for (const key of ["callers", "callees"]) {
      this.titles[key].textContent = fn[key].length ? plural(fn[key].length, key.slice(0, -1))
        : `no ${key}`;
      this.sides[key].show(fn[key], 0);
    }
  }

  drawLink({ fn, inclusive, calls }) {
    const CHARACTER = 7.3, FIGURES = 170;
    const room = Math.floor((this.sides.callers.node.clientWidth - FIGURES) / CHARACTER);
    return el("div.row.link",
      { title: fn.full_name ?? fn.name, style: { "--weight": inclusive / this.fn.inclusive } },
      el("span.percent", percent(inclusive, this.fn.inclusive)),
      el("span.swatch", { style: { "--hue": fn.hue } }),
      el("span.name", fitName(fn.name, room)),
      el("span.calls", fn.inlined || this.fn.inlined ? "" : calls > 0 && `${spell(calls)}\u00d7`));
  }
}
