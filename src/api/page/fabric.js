// The picture of the fabric: a tile for each switch, in rows by tier and in boxes by pod.
// Hosts are counted, not drawn, and a large fabric shows only the cables that matter.

const MOST_UNGROUPED = 64;
const MOST_NAMED_ROWS = 24;
const MOST_NAMED_MARKS = 24;
const MOST_CABLES = 400;
const LONGEST_LIST = 400;
const WIDE_GROUP = 48;
const LETTER_PX = 7.5, TILE_MARGIN_PX = 22, SHORTEST_NAME = 12;
// From the gravest kind of mark down, with what an unnamed tile shows for it.
const SIGNS = {missing: "×", faulty: "!", suspect: "?", congested: "≈", master: "M", member: "S", absent: ""};

const collator = new Intl.Collator("en", {numeric: true});
const picture = {switches: new Map(), marks: new Map(), badCables: [], selected: ""};

// Today's switches and the missing ones, each with the names of those `beside` it.
function gatherSwitches({switches, missing}) {
  const all = new Map([...(missing?.switches ?? []).map(node => ({...node, missing: true})), ...switches]
    .map(node => [node.name, {...node, tier: node.idle ? 0 : node.tier, beside: new Set()}]));
  for (const node of all.values()) {
    for (const {name} of node.neighbors.filter(neighbor => all.has(neighbor.name))) {
      node.beside.add(name);
      all.get(name).beside.add(node.name);
    }
  }
  return all;
}

// A place is a switch's name, description or GUID, and perhaps a port.
function listMarks({status, fabric, links, load}) {
  const mark = (place, kind, label, text = label) => ({place: place ?? "", kind, label, text});
  const lacking = (counts, kind, what) => Object.entries(counts ?? {}).map(
    ([name, number]) => mark(name, kind, `${count(number, what)} down`));
  const judged = (links?.links ?? []).filter(link => link.state === "up" || link.state === "init");
  return [
    ...(fabric.missing?.switches ?? []).map(node => mark(node.name, "missing", "missing", "It is missing")),
    ...(status?.members ?? []).map(({name, role, cabled_to: place}) => mark(
      place, role === "master" ? "master" : "member", `${name}: ${role}`, `${name} is ${role}`)),
    ...(status?.strangers ?? []).map(sm => mark(sm.cabled_to, "faulty", "stranger", `Stranger ${sm.guid}`)),
    ...Object.entries(load?.switch_load ?? {}).filter(([, each]) => each.congested).map(
      ([name]) => mark(name, "congested", "congested", "A port of it is congested")),
    ...lacking(fabric.missing?.links, "suspect", "switch link"),
    ...lacking(fabric.missing?.adapters, "absent", "adapter"),
    ...(fabric.faults ?? []).flatMap(fault => fault.subject.split(" - ").map(
      place => mark(place, "faulty", "faulty link", fault.text))),
    ...judged.flatMap(link => link.ends.filter(end => end.switch).map(end => mark(
      end.guid, ...(link.verdict === "bad" ? ["faulty", "faulty link"] : ["suspect", "suspect link"]),
      `${link.name}: ${link.reason}`)))];
}

function placeMarks() {
  const nodes = [...picture.switches.values()];
  const names = new Map(["description", "guid", "name"].flatMap(
    field => nodes.map(node => [node[field], node.name])));
  picture.marks = new Map(nodes.map(node => [node.name, []]));
  for (const mark of listMarks(latest))
    picture.marks.get(names.get(mark.place) ?? names.get(mark.place.replace(/\/\d+$/, "")))?.push(mark);
  picture.badCables = (latest.links?.links ?? [])
    .map(link => ({ends: link.ends.map(end => end.switch && names.get(end.guid)),
                   kind: link.state === "up" ? link.verdict : "gone"}))
    .filter(cable => cable.ends.every(Boolean));
}

// The sets of switches that are joined without the help of any other.
function components(switches) {
  const left = new Map(switches.map(node => [node.name, node]));
  const found = [];
  for (const first of left.values()) {
    const group = [first];
    left.delete(first.name);
    for (const node of group) {
      for (const name of node.beside) {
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
  if (top < 2 || switches.length <= MOST_UNGROUPED) return switches.length ? [switches] : [];
  const lowestName = pod => tiersOf(pod).at(-1)[0].name;
  const pods = components(switches.filter(node => node.tier < top))
    .sort((a, b) => collator.compare(lowestName(a), lowestName(b)));
  return [switches.filter(node => node.tier === top), pods.filter(pod => pod.length === 1).flat(),
          ...pods.filter(pod => pod.length > 1)].filter(group => group.length);
}

// From the top tier down.
function tiersOf(group) {
  group.sort((a, b) => collator.compare(a.name, b.name));
  return [...new Set(group.map(node => node.tier))].sort((a, b) => b - a)
    .map(tier => group.filter(node => node.tier === tier));
}

// How many named tiles go in a row, so that the tier's rows are about equally full.
function columnsFor(tier, width) {
  const letters = Math.max(SHORTEST_NAME, ...tier.map(node => node.name.length));
  const most = Math.max(1, Math.floor(width / (letters * LETTER_PX + TILE_MARGIN_PX)));
  return Math.ceil(tier.length / Math.ceil(tier.length / most));
}

// The switches that the search found, and those that its hosts are cabled to.
function foundSwitches() {
  return new Set((latest.found?.matches ?? []).flatMap(
    match => match.kind === "switch" ? [match.name] : match.ports.map(port => port.peer?.name)));
}

function drawTile(node, look) {
  const marks = picture.marks.get(node.name);
  const kind = Object.keys(SIGNS).find(each => marks.some(mark => mark.kind === each));
  const facts = [node.endpoints && !node.missing && count(node.endpoints, "adapter"),
                 ...new Set(marks.map(mark => mark.label))].filter(Boolean);
  const hasName = look.named || look.namesTier || (look.namesMarked && SIGNS[kind]);
  const classes = ["tile", kind, hasName && "has-name", look.found.has(node.name) && "found",
                   node.beside.has(picture.selected) && "neighbor"];
  const traffic = latest.load?.switch_load?.[node.name]?.traffic_percent;
  const title = [node.name, ...facts, ...(traffic ? [`busiest port at ${percent(traffic)}`] : [])].join(", ");
  const tile = make("button", classes.filter(Boolean).join(" "),
                    ...(look.named ? [make("b", "", node.name), ...facts.map(fact => make("small", "", fact))]
                                   : [SIGNS[kind], hasName && ` ${node.name}`]));
  if (traffic) tile.style.setProperty("--load", `${traffic}%`);
  return withAttributes(
    tile, {"data-key": node.name, title, "aria-label": title, "aria-pressed": node.name === picture.selected});
}

function drawTier(tier, look, wide) {
  const columns = columnsFor(tier, look.width);
  const namesTier = wide && columns === tier.length;
  const row = make("div", "tier", ...tier.map(node => drawTile(node, {...look, namesTier})));
  if (look.named) row.style.setProperty("--columns", columns);
  return row;
}

function drawGroup(tiers, look, alone) {
  const lowest = tiers.at(-1), group = tiers.flat();
  const adapters = total(group.filter(node => !node.missing), "endpoints");
  const caption = [lowest.length > 1 ? `${lowest[0].name} to ${lowest.at(-1).name}` : lowest[0].name,
                   adapters ? count(adapters, "adapter") : count(group.length, "switch", "switches")];
  const wide = alone || look.named || !adapters || lowest.length > WIDE_GROUP;
  return make("figure", `${look.named ? "named" : ""} ${wide ? "wide" : ""}`,
              !look.named && make("figcaption", "", caption.join(": ")),
              ...tiers.map(tier => drawTier(tier, look, wide)));
}

function listCables() {
  const isChosen = cable => cable.ends.includes(picture.selected);
  const isGone = name => picture.switches.get(name).missing;
  const all = [...picture.switches.values()].flatMap(node => [...node.beside]
    .filter(name => node.name < name)
    .map(name => ({ends: [node.name, name], kind: node.missing || isGone(name) ? "gone" : ""})));
  const usual = all.length <= MOST_CABLES ? all : all.filter(isChosen);
  return [...usual.map(cable => ({...cable, kind: cable.kind || (isChosen(cable) ? "chosen" : "")})),
          ...picture.badCables.filter(cable => !cable.ends.some(isGone))];
}

// A cable leaves a tile at the edge that faces its other end.
function drawCables() {
  const origin = byId("cables").getBoundingClientRect();
  const tiles = new Map([...byId("groups").querySelectorAll(".tile")].map(tile => [tile.dataset.key, tile]));
  show("cables", ...listCables().map(({ends, kind}) => {
    const [upper, lower] = ends.map(name => tiles.get(name).getBoundingClientRect())
      .sort((a, b) => a.y - b.y);
    return shape("line", {class: kind, x1: upper.x + upper.width / 2 - origin.x, y1: upper.bottom - origin.y,
                          x2: lower.x + lower.width / 2 - origin.x, y2: lower.top - origin.y});
  }));
}

function describeSwitch(node) {
  return [make("b", "", node.name), " (", make("bdi", "", node.description),
          `, ${node.guid}, LID ${node.lid}): ${node.missing ? "it had " : ""}${node.links} of `,
          `${node.ports} ports up, ${count(total(node.neighbors, "links"), "link")} to `,
          `${count(node.neighbors.length, "switch", "switches")}. `,
          node.hosts && `Hosts: ${node.hosts}. `,
          ...picture.marks.get(node.name).map(mark => `${mark.text}. `),
          findLink(node.guid, "Show its ports")];
}

function drawPicture() {
  if (!latest.fabric) return;
  picture.switches = gatherSwitches(latest.fabric);
  picture.selected = chosen("switch");
  placeMarks();
  const width = byId("picture").clientWidth;
  const groups = groupsOf([...picture.switches.values()]).map(tiersOf);
  const rows = groups.flat().reduce((sum, tier) => sum + Math.ceil(tier.length / columnsFor(tier, width)), 0);
  const marked = [...picture.marks.values()].filter(marks => marks.some(mark => SIGNS[mark.kind]));
  const look = {width, found: foundSwitches(), named: rows <= MOST_NAMED_ROWS,
                namesMarked: marked.length <= MOST_NAMED_MARKS};
  const selected = picture.switches.get(picture.selected);
  show("groups", ...groups.map(tiers => drawGroup(tiers, look, groups.length === 1)));
  show("selection", ...(selected ? describeSwitch(selected) : ["Select a switch to see its hosts and cables."]));
  byId("selection").classList.toggle("chosen", Boolean(selected));
  drawCables();
}

function describeAge({discovered, current, failure}) {
  const when = discovered ? localTime(discovered) : "an unknown time";
  if (failure) return make("p", "warn", `This is the last known topology, from ${when}: ${failure}`);
  if (current === false)
    return make("p", "warn", `This topology is from ${when}, and may have changed since.`);
  return discovered && make("p", "soft", `Discovered ${when}.`);
}

function describeMissing(missing) {
  const parts = [
    missing?.switches.length > 0 && make(
      "span", "", make("span", "bad", `${count(missing.switches.length, "switch", "switches")} missing: `),
      ...listed(missing.switches.slice(0, MOST_NAMED_MARKS).map(node => findLink(node.name)), ", "),
      missing.switches.length > MOST_NAMED_MARKS && " and more"),
    missing?.host_count > 0 && make(
      "span", "", make("span", "warn", `${count(missing.host_count, "host")} missing: `),
      missing.hosts.length <= LONGEST_LIST ? findLink(missing.hosts) : "see the differences")].filter(Boolean);
  return parts.length > 0 && keyed("missing", make("p", "", ...listed(parts, "; ")));
}

function foldedChanges(key, tone, summary, changes, number) {
  return number > 0 && keyed(key, make(
    "details", "", make("summary", tone, summary), ...changes.map(change => make("p", "", change.text)),
    number > changes.length && make("p", "soft", `and ${number - changes.length} more`)));
}

function showFabricFacts(fabric) {
  const {counts, link_rates: rates, tiers, faults = [], changes = [], differences} = fabric;
  const ratios = tiers.filter(tier => tier.oversubscription)
    .map(tier => `${tier.oversubscription}:1 at tier ${tier.tier}`).join(", ");
  show("fabric-facts",
       make("p", "", `${count(counts.hosts, "host")}, ${count(counts.adapters, "adapter")}, `,
            `${count(counts.switches, "switch", "switches")} in ${count(tiers.length, "tier")}; `,
            `${count(counts.links, "link")} (${Object.keys(rates).join(", ")})`,
            ratios && `; oversubscription ${ratios}`),
       describeAge(fabric), describeMissing(fabric.missing),
       foldedChanges("changes", "warn", `${count(differences ?? 0, "difference")} from the accepted topology`,
                     changes, differences),
       foldedChanges("faults", "bad", count(faults.length, "faulty link"), faults, faults.length));
}

byId("groups").onclick = event => {
  const name = event.target.closest(".tile")?.dataset.key;
  history.replaceState(null, "", addressWith({switch: name === picture.selected ? "" : name}));
  drawPicture();
};
addEventListener("resize", drawPicture);
addEventListener("hashchange", drawPicture);
new ResizeObserver(drawCables).observe(byId("picture"));
