// A trace or a survey: the timeline, the flame graph, the callers, the functions and the listing,
// which follow one choice and one search.

// For modules in order of cost, so that the costliest is the warmest.
const MODULE_HUES = [26, 165, 52, 95, 205, 310, 185, 0];

function readProfile(data) {
  const rows = records(data.functions), costs = data.modules.map(() => 0);
  for (const fn of rows) costs[fn.module] += fn.own;
  const hues = new Map([...costs.keys()].sort((a, b) => costs[b] - costs[a])
    .map((module, rank) => [module, MODULE_HUES[rank % MODULE_HUES.length]]));
  const functions = rows.map((fn, index) => ({
    ...fn, index, module: data.modules[fn.module], hue: hues.get(fn.module), callers: [], callees: [],
    searchText: `${fn.name} ${fn.full_name ?? ""}`.toLowerCase(),
  }));
  tellApart(functions);
  for (const [from, to, inclusive, calls] of data.links?.rows ?? []) {
    functions[from].callees.push({ fn: functions[to], inclusive, calls });
    functions[to].callers.push({ fn: functions[from], inclusive, calls });
  }
  const isTime = data.unit.endsWith("_ns"), unit = labelOf(data.unit) + (isTime ? " time" : "");
  return {
    ...data, functions, unit, flame_total: Math.max(data.flame_total ?? 0, data.total),
    figure: isTime ? duration : spell,
    amount: isTime ? duration : (count) => `${spell(count)} ${unit}`,
  };
}

// The functions whose name has the text, or else those whose module has; the likeliest first.
function findFunctions(functions, text) {
  const query = text.trim().toLowerCase();
  if (!query) return null;
  const named = functions.filter((fn) => fn.searchText.includes(query));
  const found = named.length ? named : functions.filter((fn) => fn.module.toLowerCase().includes(query));
  const isExact = ({ name }) => {
    const whole = name.toLowerCase().replace(/\(.*/, "");
    return whole === query || whole.endsWith(`::${query}`) || name.toLowerCase() === query;
  };
  const exact = new Set(found.filter(isExact));
  return found.sort((a, b) =>
    exact.has(b) - exact.has(a) || (b.inclusive ?? b.own) - (a.inclusive ?? a.own));
}

function functionColumns({ functions, total, flame_total: flameTotal, unit, figure, amount }) {
  const share = (key, whole) => {
    const most = functions.reduce((peak, fn) => Math.max(peak, fn[key]), 1);
    return (fn) => el("td.number.share", {
      title: amount(fn[key]), style: { "--share": 100 * fn[key] / most + "%" },
    }, percent(fn[key], whole));
  };
  const has = (key) => functions.some((fn) => fn[key] != null);
  return [
    { label: "function", value: (fn) => fn.name, cell: (fn) => el("td.name", drawFunction(fn)) },
    {
      label: "module", minor: true, value: (fn) => fn.module,
      cell: (fn) => el("td.module", { title: fn.module }, fn.module),
    },
    {
      label: unit, numeric: true, minor: true, value: (fn) => fn.own,
      cell: (fn) => el("td.number", figure(fn.own)),
    },
    { label: "own", numeric: true, value: (fn) => fn.own, cell: share("own", total) },
    has("inclusive") && {
      label: "inclusive", numeric: true, value: (fn) => fn.inclusive,
      cell: share("inclusive", flameTotal),
    },
    has("calls") && { label: "calls", numeric: true, minor: true, value: (fn) => fn.calls },
  ].filter(Boolean);
}

class Profile {
  constructor({ page_profile: data, page_timeline: timeline, page_slowest: slowest }) {
    const profile = this.profile = readProfile(data), choose = (fn) => this.choose(fn);
    const columns = functionColumns(profile);
    this.listing = new Listing(profile);
    this.table = new Table(columns, profile.functions, choose, () => this.listing.rows.node.focus());
    this.table.sortBy(columns.findIndex((column) => column.label === "own"));
    this.boxes = [this.searchBox(() => this.flame.visitMatch(1)),
      this.searchBox(() => this.table.body.querySelector("[tabindex='0']")?.focus())];
    this.flame = new Flame(profile, this.boxes[0], choose);
    this.callers = profile.flame && new Callers(profile, choose);
    this.count = el("span.about", spell(profile.functions.length));
    const times = timeline && this.drawTimes(timeline, slowest);
    const costs = [this.flame.node, this.callers?.node,
      el("div.pair", card("Functions", this.count, this.boxes[1], this.table.node), this.listing.node)];
    // Whoever has several calls of one function, or weighs by time, came for the timeline.
    this.nodes = slowest?.calls > 1 || data.unit.endsWith("_ns") ? [times, costs] : [costs, times];
    addEventListener("keydown", (event) => {
      if (!event.target.matches("input")) dispatchKey(event, { "/": () => this.boxes[0].select() });
    });
    // Lists can scroll to a row only once they are in the document.
    queueMicrotask(() => choose(this.table.items[0]));
  }

  drawTimes(data, slowest) {
    const functions = new Map(this.profile.functions.map((fn) => [fn.id, fn]));
    const timeline = new Timeline(data, functions, (fn) => this.choose(fn));
    this.calls = !slowest && new ChosenCalls(timeline);
    return [timeline.node, slowest ? drawSlowest(slowest, timeline) : this.calls.node];
  }

  searchBox(onEnter) {
    return el("input", {
      type: "search", placeholder: "Find a function", "aria-label": "Find a function",
      spellcheck: false, oninput: ({ target }) => this.search(target.value),
      onkeydown: (event) => dispatchKey(event, { Enter: onEnter }),
    });
  }

  choose(fn) {
    this.table.mark(fn);
    this.table.reveal(fn);
    this.flame.mark(fn);
    this.callers?.show(fn);
    this.listing.show(fn);
    if (this.calls) this.calls.show(fn);
  }

  search(text) {
    const { functions } = this.profile, found = findFunctions(functions, text);
    const kept = new Set(found ?? functions), none = `No function matches \u201c${text.trim()}\u201d.`;
    for (const box of this.boxes) {
      if (box.value !== text) box.value = text;
      box.setAttribute("aria-invalid", kept.size === 0);
    }
    this.count.textContent = `${found ? `${spell(kept.size)} of ` : ""}${spell(functions.length)}`;
    this.table.filter((fn) => kept.has(fn), none);
    this.flame.search(found, none);
    if (found?.length) this.choose(found[0]);
  }
}
