// Paints the timeline. The work is bounded by the pixels in view, and not by the number of slices.

const LANE_HEIGHT = 19;
const AXIS_HEIGHT = 30;
const TRACK_GAP = 8;

// By activity: the variable of page.css that colours it, and what the legend calls it.
const WAIT_STYLES = {
  syscall: ["--syscall", "system call"],
  preempted: ["--preempted", "preempted or stopped"],
  tracer: ["--tracer", "tracer's pause"],
};

class TimelineCanvas {
  constructor(kinds) {
    this.kinds = kinds;
    this.node = el("canvas");
    this.context = this.node.getContext("2d");
  }

  // `view` is {start, span, whole, rows, scrolled, chosen, width, height}.
  paint(view) {
    const { context, node } = this, style = getComputedStyle(node);
    this.view = view;
    this.colour = (name) => style.getPropertyValue(name);
    const [saturation, light] = [this.colour("--frame-saturation"), parseFloat(this.colour("--frame-light"))];
    const waits = Object.fromEntries(Object.entries(WAIT_STYLES).map(([key, [name]]) => [key, this.colour(name)]));
    this.fillOf = ({ activity, hue, shade }) => waits[activity] ?? `hsl(${hue} ${saturation} ${light + shade}%)`;
    this.labelInk = this.colour("--frame-ink");
    node.width = view.width * devicePixelRatio;
    node.height = view.height * devicePixelRatio;
    Object.assign(node.style, { width: view.width + "px", height: view.height + "px" });
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = `11.5px ${this.colour("--mono")}`;
    context.textBaseline = "middle";
    const ticks = this.ticks();
    for (const { x } of ticks) this.fill(this.colour("--rule"), x, AXIS_HEIGHT, 1, view.height);
    for (const row of view.rows) {
      const y = row.top - view.scrolled;
      if (y + LANE_HEIGHT > AXIS_HEIGHT && y < view.height) this.paintRow(row, y);
    }
    this.paintAxis(ticks);
  }

  x(time) {
    return (time - this.view.start) / this.view.span * this.view.width;
  }

  fill(colour, ...box) {
    this.context.fillStyle = colour;
    this.context.fillRect(...box);
  }

  write(colour, text, x, y) {
    this.context.fillStyle = colour;
    this.context.fillText(visible(text), x, y + LANE_HEIGHT / 2);
  }

  paintRow({ track, depth }, y) {
    if (depth >= 0) {
      this.paintLane(track.lanes[depth], y, depth === 0);
    } else {
      const name = track.name ? ` \u00b7 ${track.name}` : "";
      const mark = track.lanes.length <= FOLDED_LANES ? " " : track.open ? "\u25be" : "\u25b8";
      this.write(this.colour("--ink"), `${mark} thread ${track.thread}${name}`, 0, y);
    }
    const { chosen, width } = this.view;
    if (chosen?.track !== track || chosen.depth !== depth) return;
    const left = clamp(this.x(chosen.start), -9, width + 9), right = clamp(this.x(chosen.end), -9, width + 9);
    Object.assign(this.context, { strokeStyle: this.colour("--ink"), lineWidth: 2 });
    this.context.strokeRect(left, y, Math.max(right - left, 2), LANE_HEIGHT - 1);
  }

  // Slices thinner than a pixel share one, which is paler, so that a long one stands out among them.
  paintLane(lane, y, isWaits) {
    const { start, span, width } = this.view, { context } = this, height = LANE_HEIGHT - 1;
    if (isWaits) this.fill(this.colour("--hover"), 0, y, width, height);
    for (let i = lane.after(start); i < lane.count && lane.starts[i] < start + span;) {
      const kind = this.kinds[lane.kinds[i]];
      const left = Math.max(this.x(lane.starts[i]), 0), right = Math.min(this.x(lane.ends[i]), width);
      if (right - left < 1) {
        const column = Math.floor(left);
        context.globalAlpha = 0.65;
        this.fill(this.fillOf(kind), column, y, 1, height);
        context.globalAlpha = 1;
        i = lane.after(start + (column + 2) / width * span, i + 1);
        if (lane.starts[i - 1] >= start + (column + 1) / width * span) i--;
        continue;
      }
      this.fill(this.fillOf(kind), left, y, right - left - (right - left > 4), height);
      const room = Math.floor((right - left - 8) / FRAME_CHARACTER);
      if (room >= 3) this.write(this.labelInk, this.labelOf(kind, lane.ends[i] - lane.starts[i], room), left + 4, y);
      i++;
    }
  }

  labelOf({ name }, length, room) {
    const timed = `${name}  ${duration(length)}`;
    return timed.length <= room ? timed : fitName(name, room);
  }

  // The first is the time since the trace began, and the others count from it.
  ticks() {
    const LEAST_SPACING = 120, { start, span, width } = this.view;
    const least = Math.max(span * LEAST_SPACING / width, 1), decade = 10 ** Math.floor(Math.log10(least));
    const step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= least);
    const first = Math.ceil(start / step) * step, isFar = first >= 100 * step;
    return Array.from({ length: Math.ceil((start + span - first) / step) }, (_, i) => ({
      x: Math.round(this.x(first + i * step)),
      label: isFar && i ? `+${duration(i * step)}` : duration(first + i * step, 12),
    }));
  }

  // Along the top is the whole run, with the part that is in view.
  paintAxis(ticks) {
    const { start, span, whole, width } = this.view;
    this.fill(this.colour("--card"), 0, 0, width, AXIS_HEIGHT);
    this.fill(this.colour("--rule"), 0, 0, width, 4);
    this.fill(this.colour("--accent"), Math.min((start - whole.start) / whole.span * width, width - 3), 0,
      Math.max(span / whole.span * width, 3), 4);
    for (const { x, label } of ticks) {
      this.fill(this.colour("--rule"), x, 10, 1, AXIS_HEIGHT);
      this.write(this.colour("--muted"), label, x + 5, 8);
    }
  }
}
