// The flame graph.

const HUES = [28, 205, 135, 48, 255, 5, 172];
const OTHER_HUE = 85;
const MATCH = "#f07ce8";
const NO_BINARY = "#c9ced6";
const shade = (hue, isInlined, variation = 6) =>
  `hsl(${hue + variation - 6} ${isInlined ? "80% 89%" : `62% ${67 + variation}%`})`;

// Labels come heaviest first only within one graph, so the graph of all threads deals the colours.
const binaries = [...new Set(data.flame.frames.slice(2).map(([, label]) => data.labels[label].binary))];
const hueOf = (binary) => HUES[binaries.indexOf(binary)] ?? OTHER_HUE;

function frameColour({ highlight, data: { label } }) {
  if (highlight) return MATCH;
  if (!label.binary) return NO_BINARY;
  const hash = [...label.name].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 997, 0);
  return shade(hueOf(label.binary), label.inlined, hash % 13);
}

// The nested form that the library takes.
function frameTree(frames) {
  const nodes = frames.map(([, index, value], position) => {
    const label = data.labels[index] ?? { name: position ? "[unknown callers]" : "all", binary: "" };
    return { name: (label.estimate ? "~" : "") + (label.short ?? label.name), label, value, children: [] };
  });
  frames.forEach(([parent, , value], index) => index && value && nodes[parent].children.push(nodes[index]));
  return nodes[0];
}

function explainFlame({ frames, pruned, largest_pruned }) {
  const labels = frames.slice(2).map(([, label]) => data.labels[label]);
  const isEmpty = !labels.length;
  find("#flame p.note").textContent = isEmpty
    ? "No instruction was decoded."
    : sentences(
        `Width is ${data.unit}, and callees hang below. Click a frame to zoom, or use the arrow keys:`,
        "Enter zooms, Escape resets, S shows the source.",
        labels.some((label) => label.estimate) &&
          "An inlined frame marked ~ is an estimate: its function's share by instructions in all stacks.",
        pruned &&
          `The ${count(pruned)} smallest frames, of at most ${count(largest_pruned)} ${data.unit} each,` +
            " are folded into their callers; the tables count them.",
      );
  const present = new Set(labels.map((label) => label.binary));
  const named = binaries.slice(0, HUES.length).filter((binary) => present.has(binary));
  const keys = [
    ...named.map((binary) => [binary, shade(hueOf(binary))]),
    present.size > named.length && ["other binaries", shade(OTHER_HUE)],
    labels.some((label) => label.inlined) && ["paler: inlined", shade(hueOf(named[0]), true)],
    !isEmpty && ["matches the search", MATCH],
  ];
  showLegend("#flame", keys.filter(Boolean));
}

function showFlame(flame) {
  explainFlame(flame);
  const [graph, search, tree] = [find("#graph"), find("#search"), frameTree(flame.frames)];
  graph.replaceChildren();
  find("#chosen").hidden = true;
  find("#matched").textContent = "";
  if (!tree.value) return;
  const amount = (value) => `${count(value)} ${data.unit}, ${share(value / tree.value)}`;
  const describe = ({ data: { label, value } }) =>
    sentences(
      label.name,
      label.binary && `(${label.inlined ? "inlined, " : ""}${label.binary})`,
      label.estimate && "about",
      amount(value),
    );
  const chart = d3
    .flamegraph()
    .width(graph.clientWidth)
    .inverted(true)
    .sort(true)
    .minFrameSize(1)
    .transitionDuration(0)
    .resetHeightOnZoom(true)
    .setColorMapper(frameColour)
    .setLabelHandler(describe)
    .setDetailsElement(find("#details"))
    // The library's own search takes a regular expression, which `operator[]` is not.
    .setSearchMatch(({ depth, data: { label } }, term) =>
      Boolean(term && depth && [label.name, label.binary].some((text) => text.toLowerCase().includes(term))),
    )
    .setSearchHandler((matches) => {
      find("#matched").textContent = search.value.trim() && matchedText(matches, amount, tree.value);
    });
  d3.select(graph).datum(tree).call(chart);
  search.oninput = () => chart.search(search.value.trim().toLowerCase());
  search.oninput();
  window.onresize = () => chart.width(graph.clientWidth).update();
  steer(graph, chart, describe);
}

function matchedText(matches, amount, whole) {
  const found = new Set(matches);
  const isInside = (frame) => frame.parent && (found.has(frame.parent) || isInside(frame.parent));
  const total = (frames) => frames.reduce((sum, frame) => sum + frame.data.value, 0);
  const own = total(matches) - total(matches.flatMap((frame) => frame.children ?? []));
  const all = total(matches.filter((frame) => !isInside(frame)));
  return `Matched ${amount(all)} with callees; ${share(own / whole)} without`;
}

// Keeps a cursor on one frame, which a click or the keys move.
function steer(graph, chart, describe) {
  const root = d3.select(graph).datum();
  let cursor = root;
  const drawn = () => [...graph.querySelectorAll("g")];
  function choose(frame) {
    if (!frame) return;
    cursor = frame;
    for (const node of drawn()) node.toggleAttribute("data-cursor", node.__data__ === frame);
    const { link } = frame.data.label;
    find("#chosen").hidden = false;
    find("#chosen span").textContent = describe(frame);
    Object.assign(find("#chosen button"), { hidden: !link, onclick: () => goTo(link) });
  }
  function step(frame) {
    choose(frame);
    graph.querySelector("[data-cursor]")?.scrollIntoView({ block: "nearest" });
  }
  const drawnFrames = (test) => drawn().map((node) => node.__data__).filter(test);
  function beside(offset) {
    const row = drawnFrames((frame) => frame.depth === cursor.depth).sort((a, b) => a.x0 - b.x0);
    return row[row.indexOf(cursor) + offset];
  }
  const widestCallee = () => drawnFrames((frame) => frame.parent === cursor).sort((a, b) => b.value - a.value)[0];
  const actions = {
    ArrowUp: () => step(cursor.parent),
    ArrowDown: () => step(widestCallee()),
    ArrowLeft: () => step(beside(-1)),
    ArrowRight: () => step(beside(1)),
    Enter: () => chart.zoomTo(cursor),
    Escape: () => {
      const frame = cursor;
      chart.resetZoom();
      step(drawnFrames((other) => other === frame)[0]);
    },
    s: () => cursor.data.label.link && goTo(cursor.data.label.link),
  };
  actions.S = actions.s;
  graph.onkeydown = (event) => {
    if (!Object.hasOwn(actions, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key]();
  };
  graph.onfocus = () => choose(cursor);
  chart.onClick((frame) => {
    choose(frame);
    if (frame.data.label.link) follow(frame.data.label.link);
  });
  find("#reset").onclick = () => chart.resetZoom();
}
