// Lays out any result: its evidence, its facts, the parts that have a drawing, and all the rest.

const CLAIMS = {
  exact: "this ran, and nothing else did",
  counted: "read from counters",
  sampled: "this is hot; absence proves nothing",
  modelled: "an estimate from a pipeline model",
  given: "figures as they were typed in",
};

function isFact(value) {
  return Array.isArray(value) ? value.every((item) => item === null || typeof item !== "object")
    : value === null || typeof value !== "object";
}

function drawPart(key, value) {
  if (value.columns) {
    return card(labelOf(key), el("span.about", value.caption.join(" ")), null, plainTable(value));
  }
  const members = Object.entries(value);
  const facts = members.filter(([, member]) => isFact(member));
  return [
    facts.length > 0 && card(labelOf(key), "", null, factList(facts)),
    members.filter(([, member]) => !isFact(member))
      .map(([name, member]) => drawPart(Array.isArray(value) ? key : `${key}: ${name}`, member)),
  ].flat(Infinity);
}

// A profile's total comes first, whatever else the view says.
function summaryFacts({ page_facts: said, page_profile: profile }) {
  const facts = new Map(said);
  facts.delete("command");
  if (!profile) return [...facts];
  const filters = Object.entries(profile.filters)
    .filter(([key, value]) => value !== null && value !== facts.get(key));
  if (facts.get(profile.unit) === spell(profile.total)) facts.delete(profile.unit);
  return [
    [facts.has(profile.unit) ? `${profile.unit} shown` : profile.unit, profile.total],
    ...filters.map(([key, value]) => [`only ${key}`, value]), ...facts,
  ];
}

function drawHeader(data) {
  const command = Array.isArray(data.command) ? data.command.join(" ") : data.command;
  const title = visible(command || data.page_profile?.inputs.join(", ") || data.page_title || "");
  document.title = `${title} \u2013 zenscope`;
  Object.assign(document.getElementById("title"), { textContent: title, title, className: "clip" });
  document.getElementById("evidence").append(el("span",
    el(`span.badge.${data.evidence}`, data.evidence),
    data.truncated ? el("span.badge.incomplete", "incomplete") : CLAIMS[data.evidence]));
  const inputs = data.page_profile ? ` from ${data.page_profile.inputs.join(", ")}` : "";
  const cpu = data.cpu ? ` Recorded on ${data.cpu}.` : "";
  document.getElementById("footer").append(
    visible(`Made by zenscope ${data.page_version}${inputs}.${cpu}`));
}

function drawResult(data) {
  const parts = Object.entries(data).filter(([key, value]) =>
    !isFact(value) && !key.startsWith("page_") && !TOPDOWN_KEYS.includes(key) &&
    !(data.roofs && ROOFLINE_KEYS.includes(key)));
  const facts = summaryFacts(data);
  const sentences = data.page_sentences.filter(Boolean);
  return [
    data.truncated && el("div.warning", { role: "alert" },
      data.reasons.map((reason) => el("p", el("strong", "Incomplete (truncated): "), reason))),
    facts.length > 0 && el("section.card", { "aria-label": "Summary" }, factList(facts)),
    data.buckets && drawTopdown(data),
    data.roofs && drawRoofline(data),
    data.page_profile && drawProfile(data.page_profile),
    sentences.length > 0 && card("Findings", "", null,
      el("div.body", sentences.map((sentence) => el("p.sentence", sentence)))),
    parts.map(([key, value]) => drawPart(key, value)),
    data.notes.length > 0 && card("Notes", "", null,
      el("div.body", el("ul", data.notes.map((note) => el("li", note))))),
  ].flat(Infinity).filter(Boolean);
}

function followTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)"), root = document.documentElement;
  const setDark = (dark) => { root.dataset.theme = dark ? "dark" : "light"; };
  setDark(system.matches);
  system.addEventListener("change", () => setDark(system.matches));
  document.getElementById("theme").onclick = () => setDark(root.dataset.theme !== "dark");
}

function start() {
  const main = document.getElementById("main");
  followTheme();
  try {
    const data = JSON.parse(document.getElementById("data").textContent);
    drawHeader(data);
    main.replaceChildren(...drawResult(data));
  } catch (error) {
    main.replaceChildren(el("p.warning", `This report cannot be drawn: ${error.message}`));
    throw error;
  }
}

start();
