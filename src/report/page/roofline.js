// The roofline, on logarithmic axes: a roof for each level of memory and for the arithmetic units,
// and under each sloping roof a dot for the code. Choosing a function draws its own roofs.

const ROOFLINE_KEYS = ["bytes", "roofs", "levels", "functions", "evidence_of", "calibration"];
const LEVEL_HUES = { l1: 150, l2: 205, l3: 275, dram: 12 };
const PLOT = { width: 1000, height: 440, left: 64, right: 20, top: 16, bottom: 46 };

const ROOFLINE_STYLE = `
.roofline { display: block; width: 100%; max-height: 560px; font-size: 12px; }
.roofline text { fill: var(--muted); }
.roofline .grid { stroke: var(--rule); }
.roofline g { color: color-mix(in srgb, hsl(var(--hue) 70% 48%) 80%, var(--ink)); }
.roofline g.compute, .roofline g.peak { color: var(--ink); }
.roofline g line { stroke: currentColor; stroke-width: 1.5; }
.roofline g text { fill: currentColor; paint-order: stroke; stroke: var(--card); stroke-width: 3; }
.roofline g circle { fill: currentColor; stroke: var(--card); stroke-width: 1.5; }
.roofline g.binds line { stroke-width: 4; }
.roofline g.binds text { font-weight: 700; }
.roofline g.peak line { stroke-dasharray: 6 5; stroke-width: 1; }
.roofline g line.gap { stroke-dasharray: 2 4; stroke-width: 1.5; }
.legend { display: flex; flex-wrap: wrap; justify-content: center; gap: 2px 20px; font-size: 13px; }
`;

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter(Boolean));
  return node;
}

function threeFigures(value) {
  return spell(Number(value.toPrecision(3)));
}

// Maps the whole decades around `values` to the span between two coordinates.
function logAxis(values, from, to) {
  const low = Math.floor(Math.log10(Math.min(...values) / 1.5));
  const high = Math.ceil(Math.log10(Math.max(...values) * 1.5));
  return {
    least: 10 ** low,
    most: 10 ** high,
    ticks: Array.from({ length: high - low + 1 }, (_, i) => 10 ** (low + i)),
    at: (value) => from + (to - from) * (Math.log10(value) - low) / (high - low),
  };
}

function drawAxes(x, y) {
  const line = (x1, y1, x2, y2) => svg("line", { class: "grid", x1, y1, x2, y2 });
  const text = (at, anchor, words) =>
    svg("text", { transform: at, "text-anchor": anchor }, words);
  const bottom = y.at(y.least), left = x.at(x.least);
  return [
    ...x.ticks.flatMap((tick) => [line(x.at(tick), bottom, x.at(tick), y.at(y.most)),
      text(`translate(${x.at(tick)} ${bottom + 17})`, "middle", threeFigures(tick))]),
    ...y.ticks.flatMap((tick) => [line(left, y.at(tick), x.at(x.most), y.at(tick)),
      text(`translate(${left - 8} ${y.at(tick) + 4})`, "end", threeFigures(tick))]),
    text(`translate(${(left + x.at(x.most)) / 2} ${bottom + 38})`, "middle",
      "floating-point operations per byte"),
    text(`translate(14 ${bottom / 2}) rotate(-90)`, "middle", "GFLOP/s"),
  ];
}

// The levels that move any bytes. One that moves next to none would only stretch the axis.
function levelsOf(scope) {
  const moved = (level) => scope[`${level}_bytes`];
  return Object.keys(LEVEL_HUES)
    .filter((level) => moved(level) > 0 && moved(level) >= moved("l1") / 1e4)
    .map((level) => {
      const intensity = scope.flops / moved(level), roof = scope[`${level}_roof`];
      return { level, intensity, roof, bandwidth: roof / intensity };
    });
}

function drawPlot(scope, levels) {
  const top = Math.max(scope.compute_roof, scope.peak_gflops ?? 0);
  const ridges = levels.map(({ bandwidth }) => top / bandwidth);
  const x = logAxis([...levels.map(({ intensity }) => intensity), ...ridges],
    PLOT.left, PLOT.width - PLOT.right);
  const y = logAxis([scope.gflops, top], PLOT.height - PLOT.bottom, PLOT.top);
  const segment = (x1, y1, x2, y2, kind = "") =>
    svg("line", { class: kind, x1: x.at(x1), y1: y.at(y1), x2: x.at(x2), y2: y.at(y2) });
  const group = (name, ...children) => svg("g", {
    class: name === scope.bound ? `${name} binds` : name, "data-roof": name,
    style: `--hue: ${LEVEL_HUES[name] ?? 0}`,
  }, ...children);
  const flat = (name, height, label, offset) => group(name,
    segment(Math.max(x.least, Math.min(...ridges) * height / top), height, x.most, height),
    svg("text", { x: x.at(x.most) - 6, y: y.at(height) + offset, "text-anchor": "end" },
      `${label}: ${threeFigures(height)} GFLOP/s`));
  const sloping = ({ level, intensity, roof, bandwidth }) => {
    const start = Math.max(x.least, y.least / bandwidth);
    return group(level,
      segment(start, start * bandwidth, top / bandwidth, top),
      segment(intensity, scope.gflops, intensity, Math.min(roof, scope.compute_roof), "gap"),
      svg("circle", { cx: x.at(intensity), cy: y.at(scope.gflops), r: 6 }, svg("title", {},
        `${level}: ${threeFigures(intensity)} per byte, ${threeFigures(scope.gflops)} GFLOP/s`)));
  };
  return svg("svg", {
    class: "roofline", viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img",
    "aria-label": `Bound by ${scope.bound}, at ${scope.percent_of_roof}% of that roof`,
  }, drawAxes(x, y),
  scope.peak_gflops && flat("peak", scope.peak_gflops, "widest fused multiply-adds", -7),
  flat("compute", scope.compute_roof, "these instructions", 17), levels.map(sloping));
}

function drawScope(scope) {
  const levels = levelsOf(scope);
  if (!scope.flops) return [el("p.hint", "This function does no floating-point arithmetic.")];
  return [drawPlot(scope, levels), el("div.legend", levels.map(({ level, bandwidth, roof }) =>
    el("span", el("span.swatch", { style: { "--hue": LEVEL_HUES[level] } }),
      el(level === scope.bound ? "strong" : "span", `${level.toUpperCase()}: `,
        `${threeFigures(bandwidth)} GB/s${level === "l1" ? " at this code's widths" : ""}, `,
        `which allows ${threeFigures(roof)} GFLOP/s`))))];
}

// The whole, with the keys of a function's row.
function wholeScope(data) {
  const byLevel = (suffix, values) =>
    Object.fromEntries(Object.entries(values).map(([key, value]) => [key + suffix, value]));
  return {
    ...data, ...byLevel("_bytes", data.bytes), ...byLevel("_roof", data.roofs),
    function: "[all]", percent: 100,
  };
}

function drawRoofline(data) {
  const scopes = [wholeScope(data), ...records(data.functions)];
  const plot = el("div.body"), about = el("span.about.clip");
  const figure = (label, key) => ({ label, value: (scope) => scope[key], numeric: true });
  const table = new Table([
    { label: "function", value: (scope) => scope.function,
      cell: (scope) => el("td.name", { title: scope.function }, scope.function) },
    figure("% of time", "percent"), figure("operations", "flops"), figure("GFLOP/s", "gflops"),
    { label: "bound", value: (scope) => scope.bound }, figure("% of roof", "percent_of_roof"),
    figure("most \u00d7 by vectorising", "vectorising_gain"),
    figure("most \u00d7 by locality", "locality_gain"),
  ], scopes, choose);
  function choose(scope) {
    about.replaceChildren(visible(`${scope.function}: each dot is the code, against the bytes ` +
      "of one level; the lowest roof is bold"));
    plot.replaceChildren(...drawScope(scope));
    table.mark(scope);
  }
  choose(scopes[0]);
  document.head.append(el("style", ROOFLINE_STYLE.replaceAll("\n", " ")));
  const evidence = `operations are exact, the whole's time is ${data.evidence_of.seconds}, ` +
    "and bytes and each function's time are modelled";
  return [card("Roofline", about, null, plot), card("Hot functions", evidence, null, table.node)];
}
