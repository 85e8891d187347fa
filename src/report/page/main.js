// Lays out any result: what it is of, its verdict, its facts, the parts that have a drawing, and all the rest.

const CLAIMS = {
  exact: "this ran, and nothing else did",
  counted: "read from counters",
  sampled: "this is hot; absence proves nothing",
  modelled: "an estimate from a pipeline model",
  given: "figures as they were typed in",
};

const MOST_OPEN_NOTES = 3, MOST_OPEN_FACTS = 24;

function isFact(value) {
  return Array.isArray(value) ? value.every((item) => item === null || typeof item !== "object")
    : value === null || typeof value !== "object";
}

function drawPart(key, value) {
  if (value.columns) {
    if (!value.rows.length && !value.title) return [];
    return card(value.title.trim() || labelOf(key), value.caption.join(" "), null, plainTable(value));
  }
  const members = Object.entries(value);
  const facts = members.filter(([, member]) => isFact(member));
  const inner = members.filter(([, member]) => !isFact(member))
    .map(([name, member]) => drawPart(Array.isArray(value) ? key : `${key}: ${name}`, member));
  const isReference = key === "calibration" || facts.length > MOST_OPEN_FACTS;
  if (isReference) return drawer(labelOf(key), factList(facts), inner.flat(Infinity));
  return [facts.length > 0 && card(labelOf(key), "", null, factList(facts)), inner];
}

// A profile's total comes first, whatever else the view says.
function summaryFacts({ page_facts: said, page_profile: profile }) {
  const facts = new Map(said);
  facts.delete("command");
  facts.delete("complete");
  if (!profile) return [...facts];
  const label = profile.unit.replaceAll("_", " ");
  if (facts.get(label) === spell(profile.total)) facts.delete(label);
  return [[facts.has(label) ? `${label} shown` : profile.unit, profile.total], ...facts];
}

// The command line names the files and the filters, whatever the view. Its flags stand out.
function drawInvocation(line) {
  const [own, target] = line.split(/ -- (.*)/s);
  return ["zenscope ", own.split(/(?<= )(--?[a-z][\w-]*)/).map((text, i) => i % 2 ? el("strong", text) : text),
    target && ` -- ${target}`];
}

// A survey keeps the whole command line of the tool that made it, as a page does its own.
function subjectOf({ page_subject: subject, page_invocation: line, evidence }) {
  const target = (text) => text?.split(/ -- (.*)/s)[1];
  return subject && evidence !== "sampled" ? subject : target(subject) ?? subject ?? target(line);
}

function claimOf({ evidence, page_slowest: slowest }) {
  return slowest?.kept_calls == null ? CLAIMS[evidence]
    : `only the slow calls were kept: ${spell(slowest.kept_calls)} of ${spell(slowest.calls)}`;
}

function drawHeader(data) {
  const line = data.page_invocation ?? "";
  const title = visible(subjectOf(data) || data.page_title);
  document.title = `${title} \u2013 zenscope`;
  Object.assign(document.getElementById("title"), { textContent: title, title });
  document.getElementById("invocation").append(el("span", drawInvocation(line)));
  document.getElementById("evidence").append(el("span",
    el("strong", data.page_title), el(`span.badge.${data.evidence}`, data.evidence),
    data.truncated ? el("span.badge.warn", "incomplete") : el("span.badge.good", "complete"),
    !data.truncated && el("span.claim", claimOf(data))));
  const cpu = typeof data.cpu === "string" ? ` Recorded on ${data.cpu}.` : "";
  document.getElementById("footer").append(visible(`Made by zenscope ${data.page_version}.${cpu}`));
}

// Threads that ran nothing may still have waited.
function drawProfile(data) {
  if (data.page_profile.functions.rows.length) return new Profile(data).nodes;
  const timeline = data.page_timeline && new Timeline(data.page_timeline, new Map(), () => {});
  return [el("p.card.hint", timeline ? "Nothing ran. --view waits shows where the threads waited."
    : "There is nothing to show."), timeline?.node];
}

function drawNotes(notes) {
  const list = el("ul.notes", notes.map((note) => el("li", note)));
  return notes.length > MOST_OPEN_NOTES ? drawer(plural(notes.length, "note"), list)
    : notes.length > 0 && el("section.card", { "aria-label": "Notes" }, list);
}

function drawResult(data) {
  const crash = data.page_crash ?? (data.signal_name && data.stack && data.path && data);
  const drawn = [crash === data && Object.keys(data), data.buckets && TOPDOWN_KEYS, data.roofs && ROOFLINE_KEYS].flat();
  const parts = Object.entries(data).filter(([key, value]) =>
    !isFact(value) && !key.startsWith("page_") && !drawn.includes(key));
  // The drawings say what these sentences do.
  if (data.buckets && data.functions) data.functions.caption = [];
  const sentences = data.buckets || data.page_profile || crash ? [] : data.page_sentences.filter(Boolean);
  const facts = crash === data ? [] : summaryFacts(data);
  return [
    data.truncated && el("div.warning", { role: "alert" },
      data.reasons.map((reason) => el("p", el("strong", "Incomplete (truncated): "), reason))),
    crash && drawCrash(crash),
    data.buckets && [drawVerdict(data), drawTopdown(data)],
    facts.length > 0 && el("section.card", { "aria-label": "Summary" }, factList(facts)),
    !data.buckets && drawNotes(data.notes),
    sentences.length > 0 && card("Findings", "", null,
      el("div.body", sentences.map((sentence) => el("p.sentence", sentence)))),
    data.roofs && drawRoofline(data),
    data.page_profile && drawProfile(data),
    parts.map(([key, value]) => drawPart(key, value)),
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
