// The busiest links, and where congestion starts.

const BUSIEST_LINKS = 8;
const ORIGINS_SHOWN = 5;
const MEASURES = {wait: "wait_percent", discards: "discards", traffic: "traffic_percent"};
const HOP_HEADINGS = ["Sends from", "Rate", "Wait:", "Traffic:", "Discards:", "Verdict", ""];

const measure = () => Object.hasOwn(MEASURES, chosen("by")) ? chosen("by") : "wait";
const percent = value => typeof value === "number" ? `${value.toFixed(1)}%` : "unknown";
const endName = ({node, port}) => `${node}/${port}`;
const span = (...children) => make("span", "", ...children);
const jobsOver = ids => ids?.length > 0 && make("div", "soft", "Jobs: ", ...jobLinks(ids));

function describeHoldUp(end) {
  const origin = end.load?.starts_at;
  if (origin === endName(end)) return make("div", "warn", "Congestion starts here");
  return origin && make("div", "", "Held up by ", linkLink(origin));
}

// What one end of a link sends.
function hopRow(link, sender) {
  const end = link.ends[sender], {load} = end;
  return [linkLink(link.id, `${endName(end)} - ${endName(link.ends[1 - sender])}`),
          link.state === "up" ? link.rate : toned(link.state),
          make("span", load?.congested ? "warn" : "", load?.wait_is_capped && load.wait_percent > 0 && "over ",
               percent(load?.wait_percent)),
          percent(load?.traffic_percent), load ? load.discards.toLocaleString("en") : "unknown",
          toned(link.verdict),
          span(describeHoldUp(end), link.reason && make("div", "", link.reason), jobsOver(link.jobs))];
}

function describeOrigin({port, spread, wait_percent: wait, since, jobs}) {
  return make("p", "", make("span", "warn", "Congestion starts at "), linkLink(port),
              spread > 0 && ` and spreads to ${count(spread, "port")}`,
              `, with waits of ${percent(wait)} since ${localTime(since)}. `,
              ...(jobs?.length > 0 ? ["Jobs there: ", ...jobLinks(jobs)] : []));
}

function showBusiest({links, period, congestion = []}) {
  const valueAt = end => end.load?.[MEASURES[measure()]] ?? -1;
  const busy = links.filter(link => link.ends.some(end => valueAt(end) > 0));
  const choices = Object.keys(MEASURES).map(
    by => by === measure() ? make("b", "", by) : anchor(addressWith({by}), by));
  if (!period) return show("busiest", make("p", "soft", "The load is not known until there have been two polls."));
  show("busiest",
       make("p", "soft", "By ", ...listed(choices, " | "),
            `, from ${localTime(period.from)} to ${localTime(period.to)}. `,
            period.unread_ports > 0 && `The wait of ${count(period.unread_ports, "port")} is not known. `,
            busy.length === 0 && `No link shows any ${measure()}.`),
       ...congestion.slice(0, ORIGINS_SHOWN).map(describeOrigin),
       busy.length > 0 && table(
         HOP_HEADINGS, busy.map(link => hopRow(link, Number(valueAt(link.ends[1]) > valueAt(link.ends[0])))),
         busy.map(link => link.id)));
}

function takeLoad(load) {
  latest.load = load;
  showBusiest(load);
  drawPicture();
}

const refreshLoad = follow(
  () => asking(`v1/links?${query({by: measure(), limit: BUSIEST_LINKS})}`), 5000, takeLoad,
  error => show("busiest", make("p", "soft", `The load is not known: ${error.message}`)));
