// The signal that killed a program: what and where, then the stack, the last branches and the
// registers.

const CRASH_KEYS = ["registers", "stack", "path"];

function placeOf({ file, line, module }) {
  return file ? `${file.split("/").pop()}:${line}` : module;
}

function drawSteps(title, table) {
  const rows = records(table).map((step) => el("tr",
    el("td.name", drawName(step.function ?? "?"),
      step.source && el("div.muted.statement", step.source)),
    el("td.event", step.repeats > 1 && el("span.tag", `\u00d7${spell(step.repeats)}`), " ", step.event),
    el("td.place.number.muted", { title: step.file ?? step.module }, placeOf(step),
      el("div.code", step.address))));
  return card(title, "", null,
    el("div.scroll.steps", { tabindex: 0, "aria-label": title }, el("table", el("tbody", rows))));
}

function drawCrash(crash) {
  const stack = drawSteps(crash.stack.title, crash.stack), path = drawSteps(crash.path.title, crash.path);
  queueMicrotask(() => path.lastChild.scrollTo(0, path.lastChild.scrollHeight));
  const facts = ["fault_address", "thread", "module", "address", "instruction"]
    .filter((key) => crash[key] != null).map((key) => [key, crash[key]]);
  return [
    el("section.card.verdict.bad", { "aria-label": "Crash" },
      el("h2", `Killed by ${crash.signal_name}`,
        crash.function && [" in ", el("span.code", drawName(crash.function))]),
      crash.cause && el("p.lead", crash.cause),
      crash.file && el("p.quote.code", el("span.muted", placeOf(crash), "  "), crash.source),
      factList(facts)),
    Object.entries(crash).filter(([key, value]) => !isFact(value) && !key.startsWith("page_") &&
      !CRASH_KEYS.includes(key)).map(([key, value]) => drawPart(key, value)),
    el("div.pair", stack, path),
    crash.registers && drawer("Registers", el("div.registers", factList(Object.entries(crash.registers)))),
  ];
}
