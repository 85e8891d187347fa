// Appended to a page by test_page.py: uses it as a person would, and leaves what it saw as JSON.

const all = (selector) => [...document.querySelectorAll(selector)];
const one = (selector) => document.querySelector(selector);
const texts = (selector) => all(selector).map((node) => node.textContent);
const clickOn = (selector, text) => all(selector).find((node) => node.textContent === text).click();

function press(...keys) {
  for (const key of keys) {
    document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  }
}

function type(label, text) {
  const input = one(`input[aria-label="${label}"]`);
  input.value = text;
  input.dispatchEvent(new Event("input"));
}

function frameWidths() {
  return Object.fromEntries(all(".frame").map((frame) =>
    [frame.node.fn?.name ?? "all", parseFloat(frame.style.width)]));
}

function contrast(ink, paper) {
  const [darker, lighter] = [ink, paper].map((colour) => {
    const [r, g, b] = colour.match(/[\d.]+/g).map((level) => ((level / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  }).sort((a, b) => a - b);
  return lighter / darker;
}

function readability() {
  const paper = getComputedStyle(one(".card")).backgroundColor;
  const ratios = all("h2, dt, .badge, .frame").map((node) => {
    const style = getComputedStyle(node);
    return contrast(style.color, node.matches(".frame") ? style.backgroundColor : paper);
  });
  return { paper, contrast: Math.min(...ratios) };
}

function useProfile(seen) {
  const chosen = () => one("[aria-label=Annotated] .about").textContent;
  seen.functions = texts("td.name");
  seen.counts = texts("[aria-label=Functions] td:nth-child(3)");
  seen.widths = frameWidths();
  seen.hottest = texts(".hottest");
  one("button.hottest")?.click();
  seen.opened = texts(".inner .instruction");
  clickOn("button", "Instructions");
  seen.listing = one(".listing").textContent;

  one(".flame").focus();
  press("ArrowDown", "ArrowDown", "ArrowRight", "Enter");
  seen.zoomed = { widths: frameWidths(), chosen: chosen() };
  press("Escape");
  seen.zoomedOut = frameWidths();
  type("Highlight functions", "MIDD");
  seen.highlighted = texts(".frame:not(.unmatched)");

  clickOn("th button", "function");
  seen.byName = texts("td.name");
  one("tbody tr").focus();
  press("ArrowDown", "ArrowDown");
  seen.walkedTo = chosen();
  type("Filter functions", "wor");
  seen.filtered = texts("td.name");
}

setTimeout(() => {
  const seen = {};
  try {
    seen.heading = one("h1").textContent;
    seen.evidence = texts(".badge");
    seen.warnings = texts(".warning");
    seen.notes = texts("li");
    seen.facts = Object.fromEntries(all("dl div").map((fact) =>
      [fact.firstChild.textContent, fact.lastChild.textContent]));
    seen.buckets = Object.fromEntries(all(".bucket").map((row) =>
      [row.dataset.bucket, [row.children[1].textContent, row.querySelector(".track span").style.width]]));
    seen.hypothesis = all(".hypothesis").map((row) => row.dataset.bucket);
    seen.themes = [readability(), (one("#theme").click(), readability())];
    if (one(".flame")) useProfile(seen);
    seen.foreign = all("img, b, a, link, iframe, [src]").length;
  } catch (error) {
    seen.error = error.stack;
  }
  document.body.replaceChildren(Object.assign(document.createElement("output"),
    { textContent: encodeURIComponent(JSON.stringify(seen)) }));
});
