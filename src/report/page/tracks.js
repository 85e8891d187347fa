// The timeline's data: for each thread, a lane for each depth of its calls and one for its waits.

const DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

// Numbers of five bits a digit, the lowest first. The sixth bit says that another follows.
function decodeNumbers(text) {
  const values = new Uint8Array(128), numbers = new Float64Array(text.length);
  for (let i = 0; i < DIGITS.length; i++) values[DIGITS.charCodeAt(i)] = i;
  let count = 0;
  for (let i = 0, scale = 1; i < text.length; i++) {
    const digit = values[text.charCodeAt(i)];
    numbers[count] += (digit & 31) * scale;
    scale = digit & 32 ? scale * 32 : 1;
    count += scale === 1;
  }
  return numbers.subarray(0, count);
}

// Slices that do not overlap, in order.
class Lane {
  constructor(size) {
    Object.assign(this, {
      count: 0, starts: new Float64Array(size), ends: new Float64Array(size), kinds: new Uint32Array(size),
    });
  }

  add(start, end, kind) {
    this.starts[this.count] = start;
    this.ends[this.count] = end;
    this.kinds[this.count++] = kind;
  }

  // The first slice that ends after `time`, or `count`.
  after(time, low = 0) {
    for (let high = this.count; low < high;) {
      const middle = (low + high) >>> 1;
      if (this.ends[middle] > time) high = middle;
      else low = middle + 1;
    }
    return low;
  }

  // The slice nearest to `time`, and how far off it is.
  nearest(time) {
    const next = this.after(time);
    const [before, ahead] = [time - (this.ends[next - 1] ?? -Infinity), (this.starts[next] ?? Infinity) - time];
    return before < ahead ? [next - 1, before] : [next, Math.max(ahead, 0)];
  }
}

// A slice is four numbers: its kind, its depth, how long after the one before it starts, and its
// length. A wait is in the lane below its call, and also in the thread's first lane.
function readTrack({ slices, ...thread }, kinds) {
  const numbers = decodeNumbers(slices), sizes = [0];
  for (let i = 0; i < numbers.length; i += 4) {
    const isWait = kinds[numbers[i]].activity !== "call", lane = numbers[i + 1] + 1;
    sizes[0] += isWait;
    if (!isWait || lane > 1) sizes[lane] = (sizes[lane] ?? 0) + 1;
  }
  const lanes = Array.from(sizes, (size) => new Lane(size ?? 0));
  for (let i = 0, start = 0; i < numbers.length; i += 4) {
    const kind = numbers[i], isWait = kinds[kind].activity !== "call", lane = numbers[i + 1] + 1;
    start += numbers[i + 2];
    if (isWait) lanes[0].add(start, start + numbers[i + 3], kind);
    if (!isWait || lane > 1) lanes[lane].add(start, start + numbers[i + 3], kind);
  }
  const [waits] = lanes, paused = new Float64Array(waits.count + 1);
  for (let i = 0; i < waits.count; i++) {
    const isPause = kinds[waits.kinds[i]].activity === "tracer";
    paused[i + 1] = paused[i] + (isPause ? waits.ends[i] - waits.starts[i] : 0);
  }
  const used = lanes.filter((lane) => lane.count);
  return {
    ...thread, lanes, paused, sliceCount: numbers.length / 4,
    start: Math.min(...used.map((lane) => lane.starts[0])),
    end: Math.max(...used.map((lane) => lane.ends.at(-1))),
  };
}

function pausedWithin({ lanes: [waits], paused }, start, end) {
  return paused[waits.after(end)] - paused[waits.after(start)];
}

// A slice is named by {track, depth, index}; this adds what is known of it.
function sliceAt(track, depth, index) {
  const lane = track.lanes[depth];
  if (!lane || !(index >= 0 && index < lane.count)) return null;
  return { track, depth, index, start: lane.starts[index], end: lane.ends[index], kind: lane.kinds[index] };
}

// The longest calls of one kind, less the tracer's pauses, with their number and their median.
function rankCalls(tracks, kind, most) {
  const lengths = [], best = [];
  for (const track of tracks) {
    for (const [depth, { count, starts, ends, kinds }] of track.lanes.entries()) {
      for (let i = kinds.indexOf(kind); i >= 0 && i < count; i = kinds.indexOf(kind, i + 1)) {
        const own = ends[i] - starts[i] - pausedWithin(track, starts[i], ends[i]);
        lengths.push(own);
        if (best.length === most && own <= best.at(-1).own) continue;
        const place = best.findLastIndex((call) => call.own >= own) + 1;
        best.splice(place, 0, { ...sliceAt(track, depth, i), own });
        best.length = Math.min(best.length, most);
      }
    }
  }
  return { best, count: lengths.length, median: Float64Array.from(lengths).sort()[(lengths.length - 1) >> 1] };
}
