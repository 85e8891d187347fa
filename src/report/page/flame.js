// The flame graph, with callers above callees. Only frames wide enough to see become elements.

const FRAME_HEIGHT = 21;
const MOST_FRAME_ROWS = 17;
const NARROWEST_FRAME = 2;
const FRAME_CHARACTER = 7;

// The nodes, parents first. Rows come in depth-first order. Without stacks, every function hangs
// from the root.
function buildTree(profile) {
  const rows = profile.flame?.rows ??
    profile.functions.map((fn, index) => [1, index, fn.own, fn.own]);
  const root = { fn: null, depth: 0, own: 0, inclusive: profile.flame_total, children: [] };
  const path = [root], nodes = [root];
  for (const [depth, index, own, inclusive] of rows) {
    const parent = path[depth - 1];
    path[depth] = { fn: profile.functions[index], depth, own, inclusive, parent, children: [] };
    parent.children.push(path[depth]);
    nodes.push(path[depth]);
  }
  for (const node of nodes) node.children.sort((a, b) => b.inclusive - a.inclusive);
  return nodes;
}

function hashOf(text) {
  let hash = 0;
  for (let i = 0; i < text.length; i++) hash = (hash * 31 + text.charCodeAt(i)) >>> 0;
  return hash;
}

class Flame {
  constructor(profile, searchBox, onChoose) {
    Object.assign(this, { profile, onChoose, nodes: buildTree(profile), matches: [], frames: new Map() });
    this.root = this.zoomed = this.cursor = this.nodes[0];
    this.canvas = el("div");
    this.status = el("p.hint.status", { "aria-live": "polite" });
    this.reset = button("Zoom out", () => this.zoomOut());
    this.view = el("div.flame", {
      tabindex: 0, role: "application",
      "aria-label": "Flame graph. Arrows move, Enter zooms in, Escape zooms out, n finds the next.",
      onkeydown: (event) => this.onKey(event),
      onmouseover: ({ target }) => this.describe(target.node),
      onmouseleave: () => this.describe(null),
      onclick: ({ target }) => target.node && this.open(target.node),
    }, this.canvas);
    // A fixed height, so that zooming moves nothing else on the page.
    const depth = this.nodes.reduce((most, node) => Math.max(most, node.depth), 0);
    this.view.style.height = FRAME_HEIGHT * clamp(depth + 1, 2, MOST_FRAME_ROWS) + "px";
    const about = profile.flame ? `width is ${profile.unit}, with callees; colour is module`
      : "no call stacks were recorded; sample with -g for them";
    this.node = card("Flame graph", about, [searchBox, this.reset], this.view, this.status);
    new ResizeObserver(() => this.draw()).observe(this.view);
  }

  mark(fn) {
    this.chosen = fn;
    for (const [node, frame] of this.frames) frame.classList.toggle("chosen", node.fn === fn);
  }

  // `found` is the functions that match, the likeliest first, or null for no search.
  search(found, ifNone) {
    const ranks = new Map(found?.map((fn, rank) => [fn, rank]));
    for (const node of this.nodes) Object.assign(node, { isMatch: ranks.has(node.fn), matched: 0 });
    // A match inside a match is not counted again.
    for (const node of this.nodes.toReversed()) {
      if (node.isMatch) node.matched = node.inclusive;
      if (node.parent) node.parent.matched += node.matched;
    }
    this.matches = this.nodes.filter((node) => node.isMatch)
      .sort((a, b) => (b.fn === found[0]) - (a.fn === found[0]) || b.inclusive - a.inclusive);
    this.visited = -1;
    this.outcome = found && (found.length ? this.describeMatches(found) : ifNone);
    if (this.matches.length && !this.zoomed.matched) this.zoomed = this.root;
    this.draw();
    const drawn = this.matches.length && this.pathTo(this.matches[0]).findLast((node) => this.frames.has(node));
    if (drawn) this.view.scrollTop = FRAME_HEIGHT * (drawn.depth - Math.floor(MOST_FRAME_ROWS / 2));
  }

  describeMatches(found) {
    const { unit } = this.profile, count = plural(found.length, "function");
    if (!this.matches.length) return `${count} found, too small for the graph, but listed below.`;
    return `${count} found in ${plural(this.matches.length, "frame")}, with ` +
      `${percent(this.root.matched, this.root.inclusive)} of ${unit}. Enter, then n, visits each.`;
  }

  pathTo(node) {
    return node ? [...this.pathTo(node.parent), node] : [];
  }

  // Zooms to the nearest caller in which the match is wide enough to read.
  visitMatch(step) {
    const READABLE = 1 / 8, count = this.matches.length;
    if (!count) return;
    this.visited = (Math.max(this.visited + step, -1) + count) % count;
    const match = this.matches[this.visited];
    this.zoomed = this.pathTo(match).find((node) => match.inclusive >= READABLE * node.inclusive);
    this.draw();
    this.view.focus({ preventScroll: true });
    this.moveTo(match);
    this.onChoose(match.fn);
  }

  describe(node) {
    const { amount, figure, flame_threshold: threshold } = this.profile;
    const hint = "Click a frame to zoom. Keys: / finds; arrows, Enter and Escape move." +
      (threshold > 1 ? ` Stacks under ${amount(threshold)} are not drawn.` : "");
    if (!node) {
      this.status.replaceChildren(visible(this.outcome ?? hint));
      return;
    }
    const which = node === this.matches[this.visited] &&
      `Match ${spell(this.visited + 1)} of ${spell(this.matches.length)}: `;
    this.status.replaceChildren(el("span", which,
      el("strong", percent(node.inclusive, this.root.inclusive)),
      ` ${amount(node.inclusive)}, ${figure(node.own)} own \u00b7 `,
      el("span.code", node.fn?.name ?? "all"), node.fn && ` in ${node.fn.module}`));
  }

  place(selector, depth, left, width, ...content) {
    const block = el(selector, {
      style: { left: 100 * left + "%", width: 100 * width + "%", top: FRAME_HEIGHT * depth + "px" },
    }, content);
    this.canvas.append(block);
    return block;
  }

  drawFrame(node, left, width) {
    const name = node.fn?.name ?? "all", hash = hashOf(name);
    const room = Math.floor((width * this.pixels - 8) / FRAME_CHARACTER);
    const frame = this.place("div.frame", node.depth, left, width, room >= 3 && fitName(name, room));
    frame.style.setProperty("--hue", (node.fn?.hue ?? 0) + hash % 17 - 8);
    frame.style.setProperty("--shade", hash % 7 + "%");
    frame.classList.toggle("plain", !node.fn || (this.matches.length > 0 && !node.matched));
    frame.classList.toggle("above", node.depth < this.zoomed.depth);
    frame.classList.toggle("inlined", node.fn?.inlined > 0);
    frame.classList.toggle("match", Boolean(node.isMatch));
    frame.classList.toggle("chosen", node.fn === this.chosen);
    frame.classList.toggle("cursor", node === this.cursor);
    this.frames.set(frame.node = node, frame);
  }

  // Callees too thin to draw are one block, which stands out if a match lies in it.
  drawThin(nodes, left) {
    const width = nodes.reduce((sum, node) => sum + node.inclusive, 0) / this.zoomed.inclusive;
    const holder = nodes.find((node) => node.matched);
    if (!holder && width * this.pixels < NARROWEST_FRAME) return;
    this.place(holder ? "div.thin.match" : "div.thin", nodes[0].depth, left, width).node = holder ?? nodes[0];
  }

  draw() {
    const scrolled = this.view.scrollTop;
    this.pixels = this.view.clientWidth;
    this.frames = new Map();
    this.canvas.replaceChildren();
    for (let node = this.zoomed.parent; node; node = node.parent) this.drawFrame(node, 0, 1);
    let deepest = 0;
    for (const pending = [[this.zoomed, 0, 1]]; pending.length;) {
      let [node, left, width] = pending.pop();
      this.drawFrame(node, left, width);
      deepest = Math.max(deepest, node.depth + (node.children.length > 0));
      for (const [i, child] of node.children.entries()) {
        width = child.inclusive / this.zoomed.inclusive;
        if (!(width * this.pixels >= NARROWEST_FRAME)) {
          this.drawThin(node.children.slice(i), left);
          break;
        }
        pending.push([child, left, width]);
        left += width;
      }
    }
    // Never shorter than what is in view, or the graph would slide under the pointer.
    this.canvas.style.height =
      Math.max(FRAME_HEIGHT * (deepest + 1), scrolled + this.view.clientHeight) + "px";
    this.view.scrollTop = scrolled;
    this.reset.setAttribute("aria-disabled", this.zoomed === this.root);
    this.describe(null);
  }

  open(node) {
    this.zoomed = this.cursor = node;
    this.draw();
    this.describe(node);
    if (node.fn) this.onChoose(node.fn);
  }

  // The cursor stays on its frame, or on the nearest caller that is still wide enough.
  zoomOut(node = this.root) {
    this.zoomed = node;
    this.draw();
    this.moveTo(this.pathTo(this.cursor).findLast((step) => this.frames.has(step)));
  }

  moveTo(node) {
    this.frames.get(this.cursor)?.classList.remove("cursor");
    this.cursor = node;
    // A frame too narrow to draw, or beside the zoomed one, is reached by zooming to it.
    if (!this.frames.has(node)) {
      this.zoomed = node;
      this.draw();
    }
    this.frames.get(node).classList.add("cursor");
    const top = FRAME_HEIGHT * node.depth;
    this.view.scrollTop = clamp(this.view.scrollTop,
      top + 3 * FRAME_HEIGHT - this.view.clientHeight, top - 2 * FRAME_HEIGHT);
    this.describe(node);
  }

  onKey(event) {
    const node = this.cursor, siblings = node.parent?.children ?? [], at = siblings.indexOf(node);
    const move = (next) => () => next && this.moveTo(next);
    dispatchKey(event, {
      ArrowUp: move(node.parent), ArrowDown: move(node.children[0]),
      ArrowLeft: move(siblings[at - 1]), ArrowRight: move(siblings[at + 1]),
      Enter: () => this.open(node), " ": () => this.open(node),
      Escape: () => this.zoomOut(), Backspace: () => this.zoomOut(this.zoomed.parent),
      n: () => this.visitMatch(1), N: () => this.visitMatch(-1),
    });
  }
}
