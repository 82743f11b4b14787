// The worst links, each with a plot of its last day.

const MOST_LINKS = 200;  // to mark in the picture
const WORST_LINKS = 8;
const PLOT = {step: 6, height: 28, dots: 7, periods: 24};

// Errors are bars, on a logarithmic scale because they come in tens or in millions; drops are dots.
function plot({errors, drops, step_seconds: step}) {
  const periods = Math.max(errors.length, PLOT.periods);
  const width = periods * PLOT.step, room = PLOT.height - PLOT.dots;
  const left = at => (periods - errors.length + at) * PLOT.step;
  const most = Math.log1p(Math.max(...errors));
  const sum = values => values.reduce((a, b) => a + b, 0);
  const label = `${count(sum(errors), "error")}, ${count(sum(drops), "drop")} ` +
    `in ${Math.round(periods * step / 3600)} h`;
  const bar = (value, at) => {
    const height = Math.max(2, room * Math.log1p(value) / most);
    return value > 0 && shape("rect", {x: left(at), y: PLOT.height - height, width: PLOT.step - 1, height},
                              shape("title", {}, count(value, "error")));
  };
  const dot = (value, at) => value > 0 && shape(
    "circle", {cx: left(at) + 2.5, cy: 3, r: 2.5}, shape("title", {}, count(value, "drop")));
  return make("div", "plot",
              shape("svg", {width, height: PLOT.height, role: "img", "aria-label": label},
                    ...errors.map(bar), ...drops.map(dot)),
              make("small", "soft", label));
}

function linkRow(link, events) {
  const since = verdictTime(link, events);
  return [toned(link.verdict), linkLink(link.id, link.name), link.series && plot(link.series),
          span(link.reason, since && make("div", "soft", `Since ${localTime(since)}`),
               link.disabled && make("div", "soft", describeOrder(link.disabled)), jobsOver(link.jobs),
               link.advice && make("div", "soft", `Next: ${link.advice}`))];
}

// The links of a lost switch would crowd out all others.
function showLinks({links, counts, summary, polled, stale, lost_switches: lost = [], events}) {
  const isLost = end => lost.some(node => node.guid === end.guid);
  const worst = links.filter(link => !link.ends.some(isLost)).slice(0, WORST_LINKS);
  const more = counts.bad + counts.suspect - worst.length;
  if (!polled) return show("links", make("p", "soft", "The links' counters have not been polled."));
  show("links",
       make("p", stale ? "warn" : "soft",
            `${count(counts.links, "link")}: ${summary || "no fault"}. `,
            stale ? `Not polled since ${localTime(polled)}, so this may be out of date.`
                  : `Polled ${localTime(polled)}.`),
       worst.length > 0 && table(["Verdict", "Link", "Errors (bars), drops (dots)", "Why"],
                                 worst.map(link => linkRow(link, events)), worst.map(link => link.id)),
       more > 0 && make("p", "soft", `smwarden link list has ${more.toLocaleString("en")} more`,
                        lost.length > 0 && `, including those of ${count(lost.length, "lost switch", "lost switches")}`,
                        "."));
}
