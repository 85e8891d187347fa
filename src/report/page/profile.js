// A trace or a survey: the flame graph, the functions and the listing, which follow one choice.

// For modules in order of cost, so that the costliest is the warmest.
const MODULE_HUES = [26, 205, 150, 275, 52, 340, 180, 100, 235];

function readProfile(data) {
  const rows = records(data.functions), costs = data.modules.map(() => 0);
  for (const fn of rows) costs[fn.module] += fn.own;
  const hues = new Map([...costs.keys()].sort((a, b) => costs[b] - costs[a])
    .map((module, rank) => [module, MODULE_HUES[rank % MODULE_HUES.length]]));
  const functions = rows.map((fn, index) => {
    const module = data.modules[fn.module];
    const searchText = `${fn.full_name ?? fn.name} ${module}`.toLowerCase();
    return { ...fn, index, module, hue: hues.get(fn.module), searchText };
  });
  return { ...data, functions };
}

function functionColumns({ functions, total, flame_total: flameTotal, unit }) {
  const share = (key, whole) => {
    const most = functions.reduce((peak, fn) => Math.max(peak, fn[key]), 1);
    return (fn) => el("td.number.share", {
      title: `${spell(fn[key])} ${unit}`, style: { "--share": 100 * fn[key] / most + "%" },
    }, percent(fn[key], whole));
  };
  const has = (key) => functions.some((fn) => fn[key] != null);
  return [
    {
      label: "function", value: (fn) => fn.name,
      cell: (fn) => el("td.name", { title: fn.full_name ?? fn.name }, fn.name),
    },
    {
      label: "module", value: (fn) => fn.module,
      cell: (fn) => el("td.module", { title: fn.module },
        el("span.swatch", { style: { "--hue": fn.hue } }), fn.module),
    },
    { label: unit, numeric: true, value: (fn) => fn.own },
    { label: "own", numeric: true, value: (fn) => fn.own, cell: share("own", total) },
    has("inclusive") && {
      label: "inclusive", numeric: true, value: (fn) => fn.inclusive,
      cell: share("inclusive", flameTotal),
    },
    has("calls") && { label: "calls", numeric: true, value: (fn) => fn.calls },
  ].filter(Boolean);
}

function drawProfile(data) {
  const profile = readProfile(data);
  if (!profile.functions.length) return el("p.card.hint", `There are no ${profile.unit} to show.`);
  const listing = new Listing(profile);
  const choose = (fn) => {
    table.mark(fn);
    listing.show(fn);
  };
  const columns = functionColumns(profile);
  const table = new Table(columns, profile.functions, choose);
  table.sortBy(columns.findIndex((column) => column.label === profile.unit));
  const search = searchBox("Filter functions",
    (query) => table.filter((fn) => fn.searchText.includes(query)));
  // The listing can scroll to its hottest line only once it is in the document.
  queueMicrotask(() => choose(profile.functions[0]));
  return [
    new Flame(profile, choose).node,
    el("div.pair",
      card("Functions", spell(profile.functions.length), search, table.node), listing.node),
  ];
}
