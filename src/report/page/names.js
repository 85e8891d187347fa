// Names of functions. They differ at the end, so that is what stays when there is little room.

// "a::b<c::d>::e(f::g)" is ["a::", "b<c::d>::", "e(f::g)"]. Go and Java use dots and slashes.
function partsOf(name) {
  const parts = [], separator = name.includes("::") ? /^::/ : /^[./](?!constprop|isra|part|cold|llvm|lto_|\d)(?=[A-Z_(]|.*[./])/;
  let depth = 0, start = 0;
  for (let i = 0; i < name.length; i++) {
    if (name.startsWith("operator", i) && i === start) break;
    depth += "<([{".includes(name[i]) - ">)]}".includes(name[i]);
    const length = depth === 0 && i > start && ":./".includes(name[i]) &&
      separator.exec(name.slice(i))?.[0].length;
    if (length) parts.push(name.slice(start, start = i + length));
  }
  return [...parts, name.slice(start)];
}

// The whole name, which wraps between its parts. All but its class and its own name is dimmed.
function drawName(name) {
  const parts = partsOf(name);
  return parts.map((part, i) =>
    [i < parts.length - 2 ? el("span.muted", part) : part, i < parts.length - 1 && el("wbr")]).flat();
}

function drawStack(stack) {
  const names = stack.split(";");
  return names.map((name, i) => i < names.length - 1
    ? el("span.muted", name, " \u203a ") : el("span", drawName(name)));
}

// As much of the end of a name as fits in so many characters.
function fitName(name, room) {
  if (name.length <= room) return name;
  const parts = partsOf(name);
  const own = parts.pop();
  let text = own.length > room ? own.replace(/(?<=[\w>])\(.*/, "") : own;
  while (parts.length && text.length + parts.at(-1).length < room) text = parts.pop() + text;
  if (text.length > room) return room < 3 ? "" : text.slice(0, room - 1) + "\u2026";
  return parts.length && text.length < room ? "\u2026" + text : text;
}

// Folding can give two functions one name. Each then gets the piece of its full name that differs.
function tellApart(functions) {
  const PIECE = 32, alike = new Map();
  for (const fn of functions.filter(({ full_name: full }) => full)) {
    const key = `${fn.module} ${fn.name}`;
    if (!alike.has(key)) alike.set(key, []);
    alike.get(key).push(fn);
  }
  const sharedLength = (a, b = "") => {
    let length = 0;
    while (length < a.length && a[length] === b[length]) length++;
    return length;
  };
  for (const group of alike.values()) {
    group.sort((a, b) => a.full_name < b.full_name ? -1 : 1);
    for (const [i, fn] of group.length > 1 ? group.entries() : []) {
      const full = fn.full_name;
      const shared = Math.max(...[i - 1, i + 1].map((j) => sharedLength(full, group[j]?.full_name)));
      const start = full.slice(0, shared).search(/\w*$/);
      const rest = full.slice(start, shared) + full.slice(shared).match(/^.?[^,<>()]*/s)[0];
      if (rest) fn.variant = `\u2026${rest.slice(-PIECE)}\u2026`;
    }
  }
}

function drawFunction(fn) {
  return el("span.function", { title: `${fn.full_name ?? fn.name} in ${fn.module}` },
    el("span.swatch", { style: { "--hue": fn.hue } }),
    el("span", drawName(fn.name), fn.variant && el("span.tag", fn.variant),
      fn.inlined > 0 && el("span.tag", "inlined")));
}
