"use strict";
// Building elements and spelling values. Text only ever enters the page as text nodes.

// Control and direction characters would hide or reorder the rest of a name.
function visible(text) {
  return String(text).replace(/[\0-\x08\n-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, (found) => {
    const code = found.charCodeAt(0);
    return code > 0xff ? "\\u" + code.toString(16) : "\\x" + code.toString(16).padStart(2, "0");
  });
}

// el("td.number", {title, style: {...}, onclick}, ...children); the attributes are optional.
function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") {
      for (const [property, setting] of Object.entries(value)) {
        node.style.setProperty(property, setting);
      }
    } else if (name.startsWith("on")) {
      node.addEventListener(name.slice(2), value);
    } else if (value != null) {
      node.setAttribute(name, visible(value));
    }
  }
  for (const child of children.flat(2)) {
    if (child != null && child !== false) node.append(child instanceof Node ? child : visible(child));
  }
  return node;
}

function card(title, about, controls, ...content) {
  const caption = about instanceof Node ? about : el("span.about", about);
  return el("section.card", { "aria-label": title },
    el("div.head", el("h2", title), caption, controls), content);
}

// A card that is closed until it is wanted.
function drawer(title, ...content) {
  return el("details.card", el("summary.head", el("h2", title)), content);
}

function button(label, onclick, attributes = {}) {
  return el("button.button", { type: "button", onclick, ...attributes }, label);
}

function clamp(value, least, most) {
  return Math.max(least, Math.min(most, value));
}

// Runs the handler for the key, if there is one. Shortcuts of the browser are left alone.
function dispatchKey(event, handlers) {
  const handler = handlers[event.key];
  if (!handler || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  handler();
}

const numberFormat = new Intl.NumberFormat("en-US", { maximumFractionDigits: 9 });

function spell(value) {
  if (value == null) return "\u2013";
  if (typeof value === "number") return numberFormat.format(value);
  if (typeof value === "boolean") return value ? "yes" : "no";
  return Array.isArray(value) ? value.map(spell).join(", ") : value;
}

function percent(part, whole) {
  const share = whole ? 100 * part / whole : 0;
  if (share > 0 && share < 0.05) return "<0.1%";
  return share >= 99.95 && share < 100 ? ">99.9%" : share.toFixed(1) + "%";
}

function plural(count, noun, many = noun + "s") {
  return `${spell(count)} ${count === 1 ? noun : many}`;
}

function duration(ns, figures = 3) {
  const [unit, size] = [["s", 1e9], ["ms", 1e6], ["\u00b5s", 1e3]]
    .find(([, least]) => Math.abs(ns) >= least * 0.9995) ?? ["ns", 1];
  return `${spell(Number((ns / size).toPrecision(figures)))} ${unit}`;
}

// A key's ending gives its value's unit.
function spellAs(key, value) {
  if (typeof value !== "number") return spell(value);
  if (key.endsWith("_ns")) return duration(value);
  return /(^|_)percent(_|$)/.test(key) ? spell(value) + "%" : spell(value);
}

function labelOf(key) {
  return key.replace(/_ns$/, "").replaceAll("_", " ").replace(/\b(ipc|cpi|cpu|smt)\b/g, (word) => word.toUpperCase());
}

// A table of the data as a list of objects.
function records({ columns, rows }) {
  return rows.map((row) => Object.fromEntries(columns.map((key, i) => [key, row[i]])));
}

function factList(facts) {
  return el("dl.facts", facts.map(([key, value]) => {
    const text = spellAs(key, value);
    const isCode = value && (key === "stack" || key === "source");
    return el("div", el("dt", labelOf(key)), el(isCode ? "dd.long.code" : text.length > 24 ? "dd.long" : "dd",
      isCode && key === "stack" ? drawStack(text) : text));
  }));
}
