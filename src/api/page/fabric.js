"use strict";
// The picture of the fabric: a tile for each switch, in rows by tier and in boxes by pod.
// Hosts are counted, not drawn, and a large fabric shows only the selected switch's cables.

const MOST_NAMED = 32;
const MOST_CABLES = 200;
const WIDE_GROUP = 48;

const byId = id => document.getElementById(id);
const count = (number, one, many = one + "s") =>
  `${number.toLocaleString("en")} ${number === 1 ? one : many}`;
const total = (items, key) => items.reduce((sum, item) => sum + item[key], 0);

// The only way in which data enters the page: append() makes strings into text nodes.
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter(child => child !== null && child !== undefined));
  return element;
}

const picture = {switches: new Map(), tiles: new Map(), marks: new Map(), selected: null};

// The sets of switches that are joined without the help of any other.
function components(switches) {
  const left = new Map(switches.map(node => [node.name, node]));
  const found = [];
  for (const first of left.values()) {
    const group = [first];
    left.delete(first.name);
    for (const node of group) {
      for (const {name} of node.neighbors) {
        if (left.has(name)) group.push(left.get(name));
        left.delete(name);
      }
    }
    found.push(group);
  }
  return found;
}

function groupsOf(switches) {
  const top = Math.max(...switches.map(node => node.tier));
  if (top < 2 || switches.length <= MOST_NAMED) return [switches];
  const pods = components(switches.filter(node => node.tier < top));
  return [switches.filter(node => node.tier === top), pods.filter(pod => pod.length === 1).flat(),
          ...pods.filter(pod => pod.length > 1)].filter(group => group.length);
}

function drawTile(node, named) {
  const marks = picture.marks.get(node.name) ?? [];
  const kinds = marks.map(mark => mark.kind);
  const sign = kinds.includes("faulty") ? "!" : kinds.includes("master") ? "M"
    : kinds.length ? "S" : "";
  const lines = [node.name, node.endpoints && count(node.endpoints, "adapter"),
                 ...new Set(marks.map(mark => mark.label))].filter(Boolean);
  const tile = make("button", ["tile", ...kinds].join(" "), named ? lines.join("\n") : sign);
  tile.title = lines.join(", ");
  tile.setAttribute("aria-label", tile.title);
  tile.onclick = () => select(picture.selected === node.name ? null : node.name);
  picture.tiles.set(node.name, tile);
  return tile;
}

function drawGroup(group, named, alone) {
  const collator = new Intl.Collator("en", {numeric: true});
  group.sort((a, b) => collator.compare(a.name, b.name));
  const rows = [...new Set(group.map(node => node.tier))].sort((a, b) => b - a)
    .map(tier => group.filter(node => node.tier === tier));
  const lowest = rows.at(-1);
  const adapters = total(group, "endpoints");
  const caption = [lowest.length > 1 ? `${lowest[0].name} to ${lowest.at(-1).name}` : lowest[0].name,
                   adapters ? count(adapters, "adapter") : count(group.length, "switch", "switches")];
  const wide = alone || !adapters || lowest.length > WIDE_GROUP;
  return make("figure", `${named ? "named" : ""} ${wide ? "wide" : ""}`,
              named ? null : make("figcaption", "", caption.join(": ")),
              ...rows.map(row => make("div", "tier", ...row.map(node => drawTile(node, named)))));
}

function drawCables() {
  const svg = byId("cables");
  const origin = svg.getBoundingClientRect();
  const pairs = [...picture.switches.values()].flatMap(node => node.neighbors
    .filter(({name}) => node.name < name).map(({name}) => [node.name, name]));
  const shown = pairs.length <= MOST_CABLES ? pairs
    : pairs.filter(pair => pair.includes(picture.selected));
  svg.replaceChildren(...shown.map(pair => {
    const line = document.createElementNS(svg.namespaceURI, "line");
    pair.forEach((name, end) => {
      const box = picture.tiles.get(name).getBoundingClientRect();
      line.setAttribute(`x${end + 1}`, box.x + box.width / 2 - origin.x);
      line.setAttribute(`y${end + 1}`, box.y + box.height / 2 - origin.y);
    });
    line.classList.toggle("chosen", pair.includes(picture.selected));
    return line;
  }));
}

function describe(node) {
  const marks = picture.marks.get(node.name) ?? [];
  return [make("b", "", node.name), " (", make("bdi", "", node.description),
          `, ${node.guid}, LID ${node.lid}): ${node.links} of ${node.ports} ports up, `,
          `${count(total(node.neighbors, "links"), "link")} to `,
          `${count(node.neighbors.length, "switch", "switches")}. `,
          node.hosts ? `Hosts: ${node.hosts}. ` : "", ...marks.map(mark => `${mark.text}. `)];
}

function select(name, otherwise = "Select a switch to see its hosts and cables.") {
  const node = picture.switches.get(name);
  const neighbors = new Set(node?.neighbors.map(neighbor => neighbor.name));
  picture.selected = node ? name : null;
  for (const [other, tile] of picture.tiles) {
    tile.setAttribute("aria-pressed", other === name);
    tile.classList.toggle("neighbor", neighbors.has(other));
  }
  byId("selection").replaceChildren(...(node ? describe(node) : [otherwise]));
  drawCables();
}

// Whether a list such as "gpu[001-016,020],login1" holds the host.
function holds(list, host) {
  const [, stem, digits] = host.match(/^(.*?)(\d*)$/s);
  return (list.match(/[^,[]+(\[[^\]]*\])?|\[[^\]]*\]/g) ?? []).some(item => {
    const [prefix, ranges] = item.split(/[[\]]/);
    if (!ranges) return item === host;
    return prefix === stem && ranges.split(",").some(range => {
      const [first, last = first] = range.split("-");
      return +first <= +digits && +digits <= +last &&
        digits === String(+digits).padStart(first.length, "0");
    });
  });
}

function find(text) {
  const all = [...picture.switches.values()];
  const node = all.find(each => each.name === text || holds(each.hosts, text)) ??
    all.find(each => `${each.name} ${each.description} ${each.guid}`.includes(text));
  if (text) select(node?.name, "No host or switch has that name.");
  else select(null);
}

// `marks` are {place, kind, label, text}; a place is a switch's name, description or GUID, and
// a port.
function drawFabric(switches, marks) {
  picture.switches = new Map(switches.map(node => [node.name, node]));
  picture.tiles.clear();
  picture.marks.clear();
  for (const mark of marks) {
    const place = mark.place.replace(/\/\d+$/, "");
    const node = picture.switches.get(place) ??
      switches.find(each => each.description === place || each.guid === place);
    if (node) picture.marks.set(node.name, [...picture.marks.get(node.name) ?? [], mark]);
  }
  const groups = switches.length ? groupsOf([...switches]) : [];
  byId("groups").replaceChildren(...groups.map(
    group => drawGroup(group, switches.length <= MOST_NAMED, groups.length === 1)));
  select(picture.selected);
}

byId("find").oninput = event => find(event.target.value.trim());
new ResizeObserver(drawCables).observe(byId("picture"));
