// The cluster's state, and the polling that keeps the page live.

const seconds = value => `${value.toFixed(2)} s`;
const sameScheme = url => url.replace(/^http:/, location.protocol);

function bar(from, to) {
  const filled = make("div");
  filled.style.marginLeft = `${100 * from}%`;
  filled.style.width = `${100 * (to - from)}%`;
  return make("div", "track", filled);
}

function showVerdict(status) {
  const health = status.health.toUpperCase();
  const cables = status.links?.summary;
  document.title = `${status.cluster} ${health}${cables ? `, ${cables}` : ""} - smwarden`;
  show("verdict", make("h1", "", status.cluster),
       make("span", TONES[status.health], `${health}: ${status.summary}`),
       cables && make("span", "bad", `; ${cables}`),
       make("p", "soft", status.master ? `Master ${status.master}` : "No member is master",
            `, epoch ${status.epoch}; ${status.mode} mode; as seen from ${status.node}`));
  show("problems", ...status.problems.map(problem => keyed(problem.text, make(
    "li", TONES[problem.fabric ? "warning" : problem.severity],
    problem.severity === "notice" && !problem.fabric ? "Note: " : "Problem: ",
    make("span", "", problem.text),
    problem.advice && make("span", "", make("br"), `Next: ${problem.advice}`)))));
  show("footer", `smwarden ${status.version}. Read-only. Times are this browser's.`);
}

function showMembers({members, strangers}) {
  const readiness = member => member.ready ? make("span", "good", "yes")
    : make("span", "warn", `no: ${member.reasons.join("; ")}`);
  show("members", table(["Node", "Role", "Priority:", "Peer:", "Cabled to:", "Port GUID", "Ready:"], [
    ...members.map(member => [findLink(member.name), toned(member.role), member.priority,
                              toned(member.peer), member.cabled_to, member.port_guid, readiness(member)]),
    ...strangers.map(sm => [sm.description, make("span", "bad", `stranger, ${sm.state}`),
                            sm.priority, "", sm.cabled_to, sm.guid, ""])]));
}

function drawTimeline(timeline, index) {
  // Each bar is the time since the step before, as a share of the outage.
  const share = step => Math.min((step?.after ?? 0) / (timeline.outage || 1), 1);
  const steps = [...timeline.steps].sort((a, b) => a.after - b.after);
  const details = make(
    "details", "",
    make("summary", "", `${localTime(timeline.began_ms)} `,
         make("b", "", `${timeline.from ? timeline.from + " to " : ""}${timeline.master}`),
         ` (${timeline.cause}): ${seconds(timeline.outage)} without an SA`,
         timeline.gaps ? `, no new peer for ${timeline.gap_is_whole === false ? "at least " : ""}${seconds(timeline.gap)}` : ""),
    table(null, steps.map((step, at) => [
      `+${seconds(step.after)}`, step.name,
      step.name === "verified" ? "" : bar(share(steps[at - 1]), share(step)), step.text])));
  details.open = index === 0;
  return keyed(timeline.began_ms, details);
}

function showTimelines({timelines}) {
  show("timelines", ...(timelines.length ? timelines.map(drawTimeline) : ["None yet."]));
}

function showQos({qos, lines}) {
  if (!qos?.enabled) return show("qos", "No classes are configured.");
  show("qos", make("p", qos.recoloring ? "" : "warn",
                   lines.find(line => line.label === "QoS")?.text),
       table(["Class", "SL:", "Share:", ""], qos.classes.map(({name, sl, dscp, share}) => [
         name, dscp === undefined ? sl : `${sl}, DSCP ${dscp}`, `${share}%`, bar(0, share / 100)])));
}

function railRow({cluster, health = "unknown", summary, master, links, congested, url}) {
  const isHere = cluster === latest.status?.cluster;
  return [isHere || !url ? make("b", "", cluster) : anchor(`${sameScheme(url)}/${location.hash}`, cluster),
          toned(health), master,
          span(summary, links && make("span", "bad", `; ${links}`), congested > 0 && make("span", "warn", "; congested"))];
}

function showRails({rails}) {
  byId("rails-section").hidden = rails.length < 2;
  show("rails", table(["Rail", "Health", "Master:", ""], rails.map(railRow)));
}

// The picture is costly to draw, and the status comes every second.
function drawPictureIfMoved(before, status) {
  const places = ({members = [], strangers = []}) => JSON.stringify(
    [...members, ...strangers].map(sm => [sm.name, sm.guid, sm.role, sm.cabled_to]));
  if (places(before ?? {}) !== places(status)) drawPicture();
}

function takeStatus(status) {
  const before = latest.status;
  Object.assign(latest, {status, answeredAt: Date.now()});
  [showVerdict, showAccess, showMembers, showTimelines, showQos].forEach(part => part(status));
  // On Ethernet nothing is known of the fabric.
  for (const id of ["find", "links", "busiest", "fabric-facts", "timelines"]) byId(id).closest("section").hidden = Boolean(status.roce);
  drawPictureIfMoved(before, status);
  byId("stale").hidden = true;
}

function takeFabric(fabric) {
  latest.fabric = fabric;
  showFabricFacts(fabric);
  drawPicture();
}

function takeLinks([links, {events}]) {
  latest.links = {...links, events};
  showLinks(latest.links);
  drawPicture();
}

function showStale(error) {
  const {status, answeredAt} = latest;
  const isHeard = member => member.peer === "heard";
  const others = (status?.members ?? []).filter(member => member.name !== status.node)
    .sort((a, b) => isHeard(b) - isHeard(a))
    .map(member => span(anchor(`${sameScheme(member.url)}/${location.hash}`, member.name),
                        !isHeard(member) && " (which was silent)"));
  document.title = "NO ANSWER - smwarden";
  byId("stale").hidden = false;
  show("stale", `${status?.node ?? "smwardend"} does not answer: ${error.message}. `,
       answeredAt && `This page shows ${localTime(answeredAt)}. `,
       "Try ", ...(others.length ? listed(others, " or ") : ["another member"]), ".");
}

function showOldFabric(error) {
  if (latest.fabric) showFabricFacts({...latest.fabric, failure: error.message});
  else show("fabric-facts", `No topology yet: ${error.message}`);
}

function showOldLinks(error) {
  if (latest.links) showLinks({...latest.links, stale: true});
  else show("links", make("p", "soft", `Nothing is known of the links: ${error.message}`));
}

const refreshStatus = follow(() => asking("v1/status"), 1000, takeStatus, showStale);
const refreshLinks = follow(
  () => asking(`v1/links?verdict=suspect&limit=${MOST_LINKS}`, `v1/events?all=1&kind=link_bad,link_suspect&limit=${MOST_LINKS}`),
  5000, takeLinks, showOldLinks);
follow(() => asking("v1/fabric/summary"), 5000, takeFabric, showOldFabric);
follow(() => asking("v1/rails"), 5000, showRails, () => {});
