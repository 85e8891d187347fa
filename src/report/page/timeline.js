// The timeline: a track for each thread, zoomed and panned by pointer and keys.

const FOLDED_LANES = 3;
const MOST_VISIBLE_ROWS = 22;
const SHORTEST_SPAN = 20;

class Timeline {
  // `functions` are the profile's by their id, and give the colours.
  constructor(data, functions, onChoose) {
    this.kinds = records(data.kinds).map((kind) => {
      const fn = kind.activity === "call" ? functions.get(kind.id) : null, hash = hashOf(kind.name);
      return { ...kind, fn, hue: (fn?.hue ?? 0) + hash % 17 - 8, shade: hash % 7 };
    });
    this.tracks = records(data.threads).map((thread) => readTrack(thread, this.kinds));
    const start = this.tracks.reduce((first, track) => Math.min(first, track.start), Infinity);
    const end = this.tracks.reduce((last, track) => Math.max(last, track.end), 0);
    this.whole = { start, span: Math.max(end - start, SHORTEST_SPAN) };
    Object.assign(this, this.whole, { onChoose, shortest: data.shortest, chosen: null });
    this.canvas = new TimelineCanvas(this.kinds);
    this.spacer = el("div", this.canvas.node);
    this.status = el("p.hint.status", { "aria-live": "polite" });
    this.view = el("div.timeline", {
      tabindex: 0, role: "application",
      "aria-label": "Timeline. W and S zoom, A and D pan, arrows choose a call, Enter zooms to it.",
      onkeydown: (event) => this.onKey(event),
      onscroll: () => this.paint(),
    }, this.spacer);
    this.view.timeline = this;
    this.listen(this.canvas.node);
    this.openTracks();
    this.node = card("Timeline", this.legend(), this.buttons(), this.view, this.status);
    this.describe(null);
    new ResizeObserver(() => this.paint()).observe(this.view);
    new MutationObserver(() => this.paint()).observe(document.documentElement, { attributes: true });
  }

  legend() {
    const present = new Set(this.kinds.map(({ activity }) => activity));
    return el("span.about.legend-line", Object.entries(WAIT_STYLES).filter(([key]) => present.has(key))
      .map(([, [colour, label]]) => el("span", el("span.swatch", { style: { background: `var(${colour})` } }), label)),
    el("span", "waits are real; computing is slower than untraced"),
    this.shortest > 0 && el("strong", `calls and waits of up to ${duration(this.shortest)} are left out`));
  }

  buttons() {
    return el("span.switch", button("+", () => this.zoom(1 / 2), { "aria-label": "Zoom in" }),
      button("\u2212", () => this.zoom(2), { "aria-label": "Zoom out" }),
      button("Whole run", () => this.showSpan(this.whole)));
  }

  // All of them if they fit, and else the busiest.
  openTracks() {
    const rows = this.tracks.reduce((sum, track) => sum + track.lanes.length + 1, 0);
    const busiest = this.tracks.reduce((most, track) => track.sliceCount > most.sliceCount ? track : most);
    for (const track of this.tracks) track.open = rows <= 2 * MOST_VISIBLE_ROWS || this.tracks.length === 1;
    if (busiest.lanes.length < MOST_VISIBLE_ROWS) busiest.open = true;
    this.layOut();
    this.view.style.height = Math.min(this.height, AXIS_HEIGHT + MOST_VISIBLE_ROWS * LANE_HEIGHT) + "px";
  }

  // A row of depth -1 is a thread's heading.
  layOut() {
    this.rows = [];
    this.height = AXIS_HEIGHT;
    for (const track of this.tracks) {
      const lanes = track.open ? track.lanes.length : Math.min(track.lanes.length, FOLDED_LANES);
      for (let depth = -1; depth < lanes; depth++, this.height += LANE_HEIGHT) {
        this.rows.push({ track, depth, top: this.height });
      }
      this.height += TRACK_GAP;
    }
    this.spacer.style.height = this.height + "px";
  }

  paint() {
    this.frame ??= requestAnimationFrame(() => {
      const { start, span, whole, rows, chosen, view } = this;
      this.frame = null;
      this.canvas.paint({
        start, span, whole, rows, chosen,
        scrolled: view.scrollTop, width: view.clientWidth, height: view.clientHeight,
      });
    });
  }

  showSpan({ start, span }) {
    const { whole } = this;
    this.span = clamp(span, SHORTEST_SPAN, whole.span);
    this.start = clamp(start, whole.start, whole.start + whole.span - this.span);
    this.paint();
  }

  // Keeps `time` where it is: by default the chosen slice if it is in view, and else the middle.
  zoom(factor, time) {
    const { chosen, start, span } = this, middle = chosen && (chosen.start + chosen.end) / 2;
    time ??= chosen && middle > start && middle < start + span ? middle : start + span / 2;
    const next = clamp(span * factor, SHORTEST_SPAN, this.whole.span);
    this.showSpan({ start: time - (time - start) * next / span, span: next });
  }

  pan(share) {
    this.showSpan({ start: this.start + share * this.span, span: this.span });
  }

  zoomTo({ start, end }) {
    const span = Math.max((end - start) * 1.25, SHORTEST_SPAN);
    this.showSpan({ start: (start + end - span) / 2, span });
  }

  // Brings it into view without changing the scale.
  choose(slice) {
    if (!slice) return;
    const { view } = this;
    this.chosen = slice;
    slice.track.open ||= slice.depth >= FOLDED_LANES;
    this.layOut();
    const { top } = this.rows.find(({ track, depth }) => track === slice.track && depth === slice.depth);
    view.scrollTop = clamp(view.scrollTop, top + LANE_HEIGHT - view.clientHeight, top - AXIS_HEIGHT);
    const isAway = slice.end < this.start || slice.start > this.start + this.span;
    this.showSpan({ start: isAway ? slice.start - this.span / 4 : this.start, span: this.span });
    this.describe(slice);
  }

  // Shows a call from a list, with all that it calls. Its slice is the outermost that starts there.
  visit(call) {
    const track = call.track ?? this.tracks.find(({ thread }) => thread === call.thread);
    const slice = call.track ? call : track?.lanes.map((lane, depth) => sliceAt(track, depth, lane.after(call.start)))
      .find((found) => found?.depth && found.start >= call.start && found.start < call.end);
    if (slice) {
      track.open = true;
      this.choose(slice);
      const { top } = this.rows.find((row) => row.track === track && row.depth === Math.max(slice.depth - 3, -1));
      this.view.scrollTop = top - AXIS_HEIGHT;
    }
    this.zoomTo(call);
  }

  describe(slice) {
    slice ??= this.chosen;
    if (!slice) {
      this.status.replaceChildren("Wheel or W and S zoom; drag or A and D pan; click or arrows choose; " +
        "double-click or Enter zooms to a call.");
      return;
    }
    const { name, activity, module, suspends } = this.kinds[slice.kind];
    const paused = activity === "call" ? pausedWithin(slice.track, slice.start, slice.end) : 0;
    this.status.replaceChildren(el("span", el("strong", duration(slice.end - slice.start)), " ",
      el("span.code", name), module && ` in ${module}`, activity === "syscall" && " (system call)",
      ` \u00b7 thread ${slice.track.thread}, at ${duration(slice.start, 7)}`,
      suspends > 0 && " \u00b7 a stretch of a call that may be suspended",
      paused > 0 && ` \u00b7 ${duration(paused)} of it is the tracer's`));
  }

  // What lies under the pointer. A thin slice may be a few pixels off.
  find({ offsetX, offsetY }) {
    const REACH = 3, y = offsetY + this.view.scrollTop, pixel = this.span / this.view.clientWidth;
    const time = this.start + offsetX * pixel;
    const row = offsetY >= AXIS_HEIGHT && this.rows.find(({ top }) => y >= top && y < top + LANE_HEIGHT);
    const [index, distance] = row?.depth >= 0 ? row.track.lanes[row.depth].nearest(time) : [];
    return { time, row, slice: distance <= REACH * pixel ? sliceAt(row.track, row.depth, index) : null };
  }

  onClick(event) {
    const { row, slice } = this.find(event);
    if (row?.depth === -1) {
      row.track.open = !row.track.open;
      this.layOut();
    }
    this.chosen = slice;
    this.describe(slice);
    this.paint();
    if (slice) this.open(slice, event.detail > 1);
  }

  open(slice, zooms) {
    const { fn } = this.kinds[slice.kind];
    if (zooms) this.zoomTo(slice);
    if (fn) this.onChoose(fn);
  }

  // Scrolling down is left to the page once the whole run is in view.
  onWheel(event) {
    const { deltaX, deltaY, shiftKey } = event, pixels = event.deltaMode ? 16 : 1;
    const sideways = shiftKey || Math.abs(deltaX) > Math.abs(deltaY);
    if (!sideways && !event.ctrlKey && deltaY > 0 && this.span === this.whole.span) return;
    event.preventDefault();
    if (sideways) this.pan((deltaX || deltaY) * pixels / this.view.clientWidth);
    else this.zoom(2 ** (deltaY * pixels / 200), this.find(event).time);
  }

  listen(canvas) {
    let drag = null;
    canvas.onpointerdown = (event) => {
      drag = { x: event.clientX, y: event.clientY, start: this.start, top: this.view.scrollTop };
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (!drag || !event.buttons) return this.describe(this.find(event).slice);
      const [dx, dy] = [event.clientX - drag.x, event.clientY - drag.y];
      drag.moved ||= Math.hypot(dx, dy) > 3;
      this.view.scrollTop = drag.top - dy;
      this.showSpan({ start: drag.start - dx / this.view.clientWidth * this.span, span: this.span });
    };
    canvas.onclick = (event) => drag?.moved || this.onClick(event);
    canvas.onpointerleave = () => this.describe(null);
    canvas.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
  }

  // In the next lane up or down that has any slice, the one nearest to the chosen one's middle.
  neighbour(step) {
    const { chosen } = this;
    const time = chosen ? (Math.max(chosen.start, this.start) + Math.min(chosen.end, this.start + this.span)) / 2
      : this.start + this.span / 2;
    const lanes = this.tracks.flatMap((track) => track.lanes.map((lane, depth) => ({ track, depth, lane })));
    const from = lanes.findIndex(({ track, depth }) => track === chosen?.track && depth === chosen.depth);
    for (let i = from + step; lanes[i]; i += step) {
      const { track, depth, lane } = lanes[i], slice = sliceAt(track, depth, lane.nearest(time)[0]);
      if (slice && slice.end >= this.start && slice.start <= this.start + this.span) return slice;
    }
    return null;
  }

  onKey(event) {
    const { chosen } = this;
    const along = (step) => () => chosen ? this.choose(sliceAt(chosen.track, chosen.depth, chosen.index + step))
      : this.pan(step / 5);
    const zoomIn = () => this.zoom(1 / 2), zoomOut = () => this.zoom(2);
    dispatchKey(event, {
      w: zoomIn, "+": zoomIn, "=": zoomIn, s: zoomOut, "-": zoomOut,
      a: () => this.pan(-1 / 5), d: () => this.pan(1 / 5),
      ArrowLeft: along(-1), ArrowRight: along(1),
      ArrowUp: () => this.choose(this.neighbour(-1)), ArrowDown: () => this.choose(this.neighbour(1)),
      Enter: () => chosen && this.open(chosen, true),
      Escape: () => this.showSpan(this.whole),
    });
  }
}
