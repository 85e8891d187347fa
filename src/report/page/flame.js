// The flame graph, with callers above callees. Only frames wide enough to see become elements.

const FRAME_HEIGHT = 21;
const NARROWEST_SHARE = 1 / 700;
const LABELLED_SHARE = 1 / 45;

// Rows come in depth-first order. Without stacks, every function hangs from the root.
function buildTree(profile) {
  const rows = profile.flame?.rows ??
    profile.functions.map((fn, index) => [1, index, fn.own, fn.own]);
  const root = { fn: null, depth: 0, own: 0, inclusive: 0, children: [] };
  const path = [root];
  for (const [depth, index, own, inclusive] of rows) {
    const parent = path[depth - 1];
    path[depth] = { fn: profile.functions[index], depth, own, inclusive, parent, children: [] };
    parent.children.push(path[depth]);
    if (parent === root) root.inclusive += inclusive;
  }
  root.inclusive = Math.max(root.inclusive, profile.flame_total ?? 0);
  for (const pending = [root]; pending.length;) {
    const node = pending.pop();
    node.children.sort((a, b) => b.inclusive - a.inclusive);
    for (const child of node.children) pending.push(child);
  }
  return root;
}

function hashOf(text) {
  let hash = 0;
  for (let i = 0; i < text.length; i++) hash = (hash * 31 + text.charCodeAt(i)) >>> 0;
  return hash;
}

class Flame {
  constructor(profile, onChoose) {
    Object.assign(this, { profile, onChoose, query: "" });
    this.root = this.zoomed = this.cursor = buildTree(profile);
    this.canvas = el("div");
    this.status = el("p.hint.clip", { "aria-live": "polite" });
    this.reset = el("button.button", { type: "button", onclick: () => this.zoom(this.root) },
      "Zoom out");
    this.view = el("div.flame", {
      tabindex: 0, role: "application",
      "aria-label": "Flame graph. Arrows move, Enter zooms in, Escape zooms out.",
      onkeydown: (event) => this.onKey(event),
      onfocus: () => this.describe(this.cursor),
      onmouseover: ({ target }) => this.describe(target.node),
      onmouseleave: () => this.describe(null),
      onclick: ({ target }) => target.node && this.zoom(target.node),
    }, this.canvas);
    const about = profile.flame ? `width is ${profile.unit}, with callees; colour is module`
      : "no call stacks were recorded; sample with -g for them";
    const search = searchBox("Highlight functions", (query) => this.search(query));
    this.node = card("Flame graph", about, [search, this.reset], this.view, this.status);
    this.draw();
  }

  matches(node) {
    return node.fn?.searchText.includes(this.query);
  }

  search(query) {
    this.query = query;
    this.draw();
  }

  // A match inside a match is not counted again.
  matchedCost() {
    let cost = 0;
    for (const pending = [this.root]; pending.length;) {
      const node = pending.pop();
      if (this.matches(node)) cost += node.inclusive;
      else for (const child of node.children) pending.push(child);
    }
    return cost;
  }

  describe(node) {
    const { unit, flame_threshold: threshold } = this.profile;
    const whole = this.root.inclusive;
    let text = "Click a frame to zoom. From the keyboard: arrows, Enter and Escape.";
    if (threshold > 1) text += ` Stacks under ${spell(threshold)} ${unit} are not drawn.`;
    if (this.query) text = `Matching frames hold ${percent(this.matchedCost(), whole)} of ${unit}.`;
    if (node) {
      text = `${spell(node.inclusive)} ${unit} (${percent(node.inclusive, whole)}), ` +
        `${spell(node.own)} own: ` + (node.fn ? `${node.fn.name} in ${node.fn.module}` : "all");
    }
    this.status.textContent = visible(text);
  }

  drawFrame(node, left, width) {
    const name = node.fn?.name ?? "all";
    const frame = el("div.frame", {
      style: {
        left: 100 * left + "%", width: 100 * width + "%", top: FRAME_HEIGHT * node.depth + "px",
        "--hue": (node.fn?.hue ?? 0) + hashOf(name) % 17 - 8, "--shade": hashOf(name) % 7 + "%",
      },
    }, width >= LABELLED_SHARE && name);
    frame.classList.toggle("all", !node.fn);
    frame.classList.toggle("above", node.depth < this.zoomed.depth);
    frame.classList.toggle("unmatched", this.query !== "" && !this.matches(node));
    frame.node = node;
    this.frames.set(node, frame);
    this.canvas.append(frame);
  }

  draw() {
    const scrolled = this.view.scrollTop;
    this.frames = new Map();
    this.canvas.replaceChildren();
    for (let node = this.zoomed.parent; node; node = node.parent) this.drawFrame(node, 0, 1);
    let deepest = 0;
    for (const pending = [[this.zoomed, 0, 1]]; pending.length;) {
      let [node, left, width] = pending.pop();
      this.drawFrame(node, left, width);
      deepest = Math.max(deepest, node.depth);
      for (const child of node.children) {
        width = child.inclusive / this.zoomed.inclusive;
        if (!(width >= NARROWEST_SHARE)) break;
        pending.push([child, left, width]);
        left += width;
      }
    }
    this.canvas.style.height = FRAME_HEIGHT * (deepest + 1) + "px";
    this.view.scrollTop = scrolled;
    this.reset.disabled = this.zoomed === this.root;
    this.frames.get(this.cursor)?.classList.add("cursor");
    this.describe(null);
  }

  zoom(node) {
    this.zoomed = node;
    this.draw();
    this.view.scrollTop = FRAME_HEIGHT * (node.depth - 3);
    this.moveTo(node);
    if (node.fn) this.onChoose(node.fn);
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
    this.frames.get(node).scrollIntoView({ block: "nearest" });
    this.describe(node);
  }

  onKey(event) {
    const node = this.cursor, siblings = node.parent?.children ?? [];
    const at = siblings.indexOf(node);
    const moves = {
      ArrowUp: node.parent, ArrowDown: node.children[0],
      ArrowLeft: siblings[at - 1], ArrowRight: siblings[at + 1],
    };
    const zooms = { Enter: node, " ": node, Escape: this.root, Backspace: this.zoomed.parent };
    if (event.altKey || !(event.key in moves || event.key in zooms)) return;
    event.preventDefault();
    if (moves[event.key]) this.moveTo(moves[event.key]);
    if (zooms[event.key]) this.zoom(zooms[event.key]);
  }
}
