// The view of one link, one job or the path between two hosts.

const LINK_EVENTS = 30;
const WINDOWS = {"-1h": "an hour", "-1d": "a day", "": "all"};

const facts = rows => make("dl", "", ...rows.filter(row => row?.[1]).flatMap(
  ([label, ...content]) => [make("dt", "", label), make("dd", "", ...content)]));
const lines = (items, none) => items.length ? span(...items.map(item => make("div", "", ...item))) : none;
const hostsLink = hosts => hosts && (hosts.length <= LONGEST_LIST ? findLink(hosts) : hosts);

// The journal knows when a link got its verdict, and the table of links does not.
const verdictTime = (link, events) => link.disabled?.time ?? (link.state !== "up" && link.state !== "init" ? link.since
  : events.findLast(event => event.kind === `link_${link.verdict}` && event.data?.links?.includes(link.name))?.time);

function describeOrder({given_back: givenBack, by, time, reason}) {
  return `${givenBack ? "Given back; it was disabled" : "Disabled"} by ${by} at ${localTime(time)}: ${reason}`;
}

function describeRoutes({routes, routes_error: failure}) {
  if (!routes) return `Not known: ${failure}`;
  return lines(routes.directions.filter(way => way.paths > 0).map(
    way => [`Out of ${way.leaves}: from `, hostsLink(way.from), " to ", hostsLink(way.to)]), "None");
}

function drawLink([link, {events}]) {
  const own = events.filter(event => event.data?.links?.includes(link.name));
  const since = link.verdict !== "ok" && verdictTime(link, own), running = link.routes?.jobs;
  const earlier = link.past_jobs?.filter(job => job.to);
  const windows = Object.entries(WINDOWS).map(([value, label]) =>
    value === chosen("since") ? make("b", "", label) : anchor(addressWith({since: value}), label));
  return [
    make("h2", "", "Link ", ...listed(link.ends.map(end => findLink(endName(end))), " - ")),
    facts([["Verdict", toned(link.verdict), since && ` since ${localTime(since)}`, link.reason && `: ${link.reason}`],
           ["State", `${link.state} since ${localTime(link.since)}, ${link.rate}`],
           ["Order", link.disabled && describeOrder(link.disabled)], ["Next", link.advice],
           ["Hosts", describeRoutes(link)],
           ["Jobs", running === null ? "Sign in to see them" : running && (running.length ? span(...jobLinks(running)) : "None is running")],
           ["Earlier", earlier && lines(earlier.map(job => [...jobLinks([job.id]), `, from ${localTime(job.from)} to ${localTime(job.to)}`]), "")]]),
    table(HOP_HEADINGS, [0, 1].map(sender => hopRow({...link, reason: ""}, sender))),
    make("p", "soft", "History of ", ...listed(windows, " | ")),
    ...(link.history.length ? [drawHistory(link.history, byId("view-body").clientWidth), chartLegend()]
                            : [make("p", "", "No poll of that time is kept.")]),
    eventTable(own)];
}

function describeIncident({time, when, text, links = [], on_routes: onRoutes}) {
  const timing = {before: " (since before its start)", after: " (noticed just after its end)"}[when];
  return [make("span", "soft", localTime(time), timing, " "), links.length === 1 ? linkLink(links[0], text) : text,
          onRoutes === false && " (whether its routes crossed it is not known)"];
}

function describeHotPort({from, link, port, wait_percent: wait, discards, starts_at: origin, jobs, doubtful}) {
  return [make("span", "soft", `${localTime(from)} `), linkLink(link, port), ` waited up to ${percent(wait)} of the time`,
          discards > 0 && `, and discarded ${count(discards, "packet")}`, doubtful && " (perhaps not in its time there)",
          ...(origin && origin !== port ? ["; held up by ", linkLink(origin)] : []),
          ...(jobs.length ? ["; also there: ", ...jobLinks(jobs)] : [])];
}

function drawRun(job) {
  const isClear = job.faults.length + job.congestion.length + job.failovers.length === 0;
  return span(
    make("p", isClear ? "" : "warn", job.answer),
    facts([["Hosts", hostsLink(job.hosts), job.former_hosts && `; earlier ${job.former_hosts}`],
           ["Ran", `from ${localTime(job.added_ms)}`, job.ended_ms ? ` to ${localTime(job.ended_ms)}` : ", with no end on record"],
           ["Class", job.class && job.has_qos !== false && `${job.class} (SL${job.sl}); ${job.rule}`],
           ["Link faults", lines(job.faults.map(describeIncident), "None recorded")],
           ["Congestion", lines(job.congestion.map(describeHotPort), job.routes.measured ? "None seen" : "Not measured")],
           ["Other jobs", job.other_jobs.length > 0 && span(...jobLinks(job.other_jobs))],
           ["Failovers", lines(job.failovers.map(describeIncident), "None recorded")]]));
}

function drawJob({jobs, members}) {
  return [make("h2", "", `Job ${chosen("job")}`), ...describeGaps(members), ...jobs.reverse().map(drawRun),
          jobs.length === 0 && make("p", "warn", "No member that answered has a record of it.")];
}

function drawPath({from, to, error, sa_error: silence, pkey, sl, links}) {
  const lidOf = ({lid}) => lid > 0 && ` (LID ${lid})`;
  return span(
    make("p", "", findLink(from.name), lidOf(from), " to ", findLink(to.name), lidOf(to), ": ",
         error ? make("span", "bad", `no path: ${error}`) : silence ? `routed, but ${silence}` : `P_Key ${pkey}, SL ${sl}`),
    links.length > 0 && table(HOP_HEADINGS, links.map(link => hopRow(link, link.sender))));
}

function drawPaths({paths}) {
  return [make("h2", "", `Path from ${chosen("from")} to ${chosen("to")}`), ...paths.map(drawPath),
          paths.some(path => path.adaptive) &&
            make("p", "soft", "Routing is adaptive, so each path is one of several that packets may take.")];
}

// A link's name is known only from its answer.
async function askForLink(path) {
  const link = await ask(path);
  return [link, await ask(`v1/events?${query({all: 1, kind: "link", text: link.name, limit: LINK_EVENTS})}`)];
}

function chosenView() {
  const [link, job, from, to] = ["link", "job", "from", "to"].map(chosen);
  const linkPath = `v1/links/show?${query({link, since: chosen("since")})}`;
  if (link) return {key: linkPath, fetch: () => askForLink(linkPath), draw: drawLink};
  if (job) return {...asking(`v1/job-history?${query({id: job})}`), draw: drawJob};
  return from && to ? {...asking(`v1/path?${query({from, to})}`), draw: drawPaths} : null;
}

let viewed = null;

function showView(answer, draw) {
  const view = chosenView(), isNew = view?.key !== viewed?.key;
  viewed = view && {key: view.key, answer, draw};
  byId("view").hidden = !view;
  show("view-body", ...(view ? draw(answer) : []));
  if (view && isNew) byId("view").scrollIntoView({block: "start"});
}

const refreshView = follow(chosenView, 10000, answer => showView(answer, chosenView()?.draw),
                           error => showView(error, ({message}) => [make("p", "warn", `Cannot show that: ${message}`)]));
bindForm("path-form", {link: "", job: ""});
addEventListener("resize", () => viewed?.draw === drawLink && showView(viewed.answer, drawLink));
