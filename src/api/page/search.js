// Finding a host or switch. The text is kept in the address, so that a result can be passed on.

const MOST_MATCHES = 12;
const TYPING_MS = 150;
const REFRESH_MS = 5000;

let typingTimer = 0;

// The link's verdict, if it is suspect or bad.
function verdictAt(port) {
  const link = latest.links?.links.find(each => each.ends.some(
    end => end.guid === port.guid && end.port === port.port));
  return link && make("span", "", toned(link.verdict), `: ${link.reason}`);
}

function portRow(port) {
  const {peer} = port;
  const addressed = port.kind === "switch" ? peer : port;
  const nameOf = end => `${end.kind === "host" ? end.description : end.name}/${end.port}`;
  return [make("b", "", port.kind === "switch" ? port.port : nameOf(port)),
          peer && findLink(peer.kind === "host" || peer.kind === "switch" ? peer.name : peer.guid, nameOf(peer)),
          peer ? linkLink(nameOf(port.kind === "switch" ? port : peer), toned(port.state)) : toned(port.state), port.rate, peer && addressed.guid, peer && addressed.lid,
          make("span", "", port.missed && `missed since ${localTime(port.missed)} `,
               verdictAt(port) || (peer && verdictAt(peer)))];
}

function drawMatch(match, alone) {
  const states = match.ports.map(port => port.state);
  const down = states.filter(state => state === "down").length;
  const facts = match.kind === "host" ? "host"
    : [match.kind, match.description !== match.name && `"${match.description}"`, match.guid,
       match.lid && `LID ${match.lid}`].filter(Boolean).join(", ");
  const details = make(
    "details", "",
    make("summary", "", make("b", "", match.name), " ", make("bdi", "", facts),
         `; ${count(states.length, "port")}`, match.present && down > 0 && make("span", "bad", `, ${down} down`),
         !match.present && make("span", "bad", "; not on the fabric, and shown where it was")),
    table(["Port", "Cabled to:", "State", "Rate", "GUID", "LID:", ""], match.ports.map(portRow)));
  details.open = alone || match.kind === "host";
  return keyed(`${match.kind} ${match.name} ${alone}`, details);
}

function showFound() {
  const {found} = latest;
  if (!found) return show("found");
  const more = found.count - found.matches.length;
  show("found", found.job && make("p", "", "Job ", ...jobLinks([found.job.id]), `: ${found.job.answer}`),
       found.link && make("p", "", "Link ", linkLink(found.link)),
       found.count === 0 && !found.job && make("p", "warn", "No host or switch has that name, GUID or LID."),
       ...found.matches.map(match => drawMatch(match, found.count === 1)),
       more > 0 && make("p", "soft", `and ${more.toLocaleString("en")} more`),
       (found.failure || !found.current) && describeAge(found));
}

// A job's ID can look like a LID or a name, so both are asked for.
async function lookUp(text) {
  const mayBeJob = latest.status?.may_read !== false && /^\w[\w.-]{0,63}$/.test(text);
  const [found, past] = await Promise.all([
    ask(`v1/locate?${query({limit: MOST_MATCHES, q: text})}`),
    mayBeJob && ask(`v1/job-history?${query({id: text, limit: 1})}`).catch(() => null)]);
  return {...found, job: past?.jobs?.[0]};
}

function takeFound(found) {
  latest.found = found;
  showFound();
  drawPicture();
}

function failSearch(error) {
  takeFound(null);
  show("found", make("p", "warn", `Cannot search: ${error.message}`));
}

const refreshSearch = follow(() => {
  const text = chosen("find").trim();
  return text ? {key: text, fetch: () => lookUp(text)} : null;
}, REFRESH_MS, takeFound, failSearch);

function showSearchText() {
  byId("find").value = chosen("find");
}

byId("find").oninput = ({target: {value}}) => {
  clearTimeout(typingTimer);
  typingTimer = setTimeout(() => {
    history.replaceState(null, "", addressWith({find: value}));
    refreshSearch();
  }, TYPING_MS);
};
// A link to what is shown already changes no address, but should still lead to it.
addEventListener("click", event => {
  const hash = event.target.closest("a")?.hash ?? "";
  if (hash.startsWith("#find=") && !hash.includes("&")) byId("find").scrollIntoView({block: "nearest"});
  else if (hash && hash === location.hash) byId("view").scrollIntoView({block: "start"});
});
addEventListener("hashchange", showSearchText);
showSearchText();
if (chosen("find")) byId("find").scrollIntoView({block: "nearest"});
