// The members' journals as one, a page at a time.

const EVENTS_PER_PAGE = 25;

function eventTable(events) {
  const newestFirst = [...events].reverse();
  const describe = ({data, text}) => data?.links?.length === 1 ? linkLink(data.links[0], text) : text;
  return table(null, newestFirst.map(event => [make("span", "soft", localTime(event.time)), event.node,
                                               make("span", TONES[event.level], event.kind), describe(event)]),
               newestFirst.map(event => `${event.node} ${event.seq}`));
}

const describeGaps = members => members.filter(member => member.error).map(
  member => make("p", "warn", `What ${member.name} recorded is missing: ${member.error}`));

// Events of one millisecond may lie on both pages, so that none falls between them.
function olderThan([oldest]) {
  return oldest.time === chosen("until") ? new Date(Date.parse(oldest.time) - 1).toISOString() : oldest.time;
}

function showEvents({events, members, more}) {
  const pages = [chosen("until") && anchor(addressWith({until: ""}), "Newest"),
                 more && events.length > 0 && anchor(addressWith({until: olderThan(events)}), "Older")];
  show("events", ...describeGaps(members), events.length ? eventTable(events) : make("p", "soft", "No event."),
       make("p", "pages", ...listed(pages.filter(Boolean), " | ")));
}

const refreshEvents = follow(
  () => asking(`v1/events?${query({all: 1, limit: EVENTS_PER_PAGE, kind: chosen("kind"), text: chosen("text"),
                                   until: chosen("until")})}`),
  3000, showEvents, error => show("events", make("p", "warn", `Cannot read the journal: ${error.message}`)));
bindForm("journal-form", {until: ""});
