// What browser.py asks of a page: where things are, and what a person would see.

const all = (selector) => [...document.querySelectorAll(selector)];
const one = (selector) => document.querySelector(selector);
const texts = (selector) => all(selector).map((node) => node.textContent);
const drawn = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));

function middleOf(selector, text) {
  const node = all(selector).find((candidate) => text === null || candidate.textContent.includes(text));
  node.scrollIntoView({ block: "nearest" });
  const box = node.getBoundingClientRect();
  return [box.left + Math.min(box.width / 2, 100), box.top + box.height / 2];
}

function facts() {
  return Object.fromEntries(all("[aria-label=Summary] dl div").map((fact) =>
    [fact.firstChild.textContent, fact.lastChild.textContent]));
}

function frameWidths() {
  return Object.fromEntries(all(".frame").map((frame) =>
    [frame.node.fn?.name ?? "all", parseFloat(frame.style.width)]));
}

function timeSpan() {
  const { start, span } = one(".timeline").timeline;
  return [start, span];
}

// The greatest part of any line of the timeline's pixels that has the colour of a CSS variable.
function paintedShare(variable) {
  const canvas = one(".timeline canvas"), { width, height } = canvas;
  const wanted = getComputedStyle(canvas).getPropertyValue(variable).match(/\w\w/g).map((hex) => parseInt(hex, 16));
  const { data } = canvas.getContext("2d").getImageData(0, 0, width, height), counts = new Array(height).fill(0);
  for (let i = 0; i < data.length; i += 4) {
    counts[Math.floor(i / 4 / width)] += wanted.every((level, channel) => data[i + channel] === level);
  }
  return Math.max(...counts) / width;
}

// Whether no box around it has scrolled it away or cut it off.
function isInView(node) {
  const box = node.getBoundingClientRect();
  for (let outer = node.parentElement; outer !== document.body; outer = outer.parentElement) {
    const frame = outer.getBoundingClientRect();
    const within = box.top >= frame.top - 1 && box.bottom <= frame.bottom + 1 &&
      box.left >= frame.left - 1 && box.right <= frame.right + 1;
    if (getComputedStyle(outer).overflowY !== "visible" && !within) return false;
  }
  return box.width > 0 && node.scrollWidth <= Math.ceil(box.width) + 1;
}

function channelsOf(colour) {
  const [r, g, b, alpha = 1] = colour.match(/[\d.]+/g).map(Number);
  return [[r, g, b], alpha];
}

function paperOf(node) {
  const [own, alpha] = channelsOf(getComputedStyle(node).backgroundColor);
  if (alpha === 1) return own;
  return paperOf(node.parentElement).map((level, i) => level * (1 - alpha) + own[i] * alpha);
}

function contrastOf(node) {
  const [darker, lighter] = [channelsOf(getComputedStyle(node).color)[0], paperOf(node)].map((colour) => {
    const [r, g, b] = colour.map((level) => ((level / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  }).sort((a, b) => a - b);
  return lighter / darker;
}

// Of all the text on the page, over whatever lies behind it.
function faintestText() {
  const hasText = (node) => [...node.childNodes].some((child) => child.data?.trim());
  return all("header *, main *, footer").filter(hasText)
    .map((node) => [contrastOf(node), node.outerHTML.slice(0, 200)]).sort((a, b) => a[0] - b[0])[0];
}
