// A link's history on a time axis.

const CHART = {height: 150, left: 40, top: 26, bottom: 22, tickPx: 110, row: 7};
const MINUTE_MS = 60e3, HOUR_MS = 60 * MINUTE_MS, DAY_MS = 24 * HOUR_MS;
const TICK_STEPS_MS = [1e3, 5e3, 15e3, MINUTE_MS, 5 * MINUTE_MS, 15 * MINUTE_MS, HOUR_MS, 3 * HOUR_MS,
                       6 * HOUR_MS, DAY_MS, 2 * DAY_MS, 7 * DAY_MS];
const MARKS = {errors: "error", discards: "discard", drops: "drop"};

// At round times of the browser's own zone. A short span may have none, and gets its middle.
function timeTicks(from, to, width) {
  const step = TICK_STEPS_MS.find(ms => (to - from) / ms <= width / CHART.tickPx) ?? to - from;
  const offset = new Date(from).getTimezoneOffset() * MINUTE_MS, ticks = [];
  const part = step >= DAY_MS ? [5, 10] : step < MINUTE_MS ? [11] : to - from > DAY_MS ? [5, 16] : [11, 16];
  for (let at = Math.ceil((from - offset) / step) * step + offset; at <= to; at += step)
    ticks.push(at);
  return (ticks.length ? ticks : [(from + to) / 2]).map(at => ({at, text: localTime(at).slice(...part)}));
}

// Traffic and wait are those of the busier end. Errors, discards and drops each have a row of marks.
function drawHistory(history, width) {
  const periods = history.map(period => ({...period, to: Date.parse(period.time)}))
    .map(period => ({...period, from: period.to - period.seconds * 1000}));
  const from = periods[0].from, to = periods.at(-1).to, floor = CHART.height - CHART.bottom;
  const x = time => CHART.left + (width - CHART.left - 24) * (time - from) / (to - from || 1);
  const y = share => floor - (floor - CHART.top) * share / 100;
  const box = (period, kind, top, height, text) => shape(
    "rect", {class: kind, x: x(period.from), y: top, width: Math.max(2, x(period.to) - x(period.from)), height},
    shape("title", {}, `${localTime(period.to)}: ${text}`));
  const column = kind => period => {
    const share = Math.max(...period[`${kind}_percent`]), height = Math.max(1, floor - y(share));
    return share > 0 && box(period, kind, floor - height, height, `${kind} ${percent(share)}`);
  };
  const marks = ([kind, noun], row) => periods.map(period => {
    const number = [period[kind]].flat().reduce((a, b) => a + b);
    return number > 0 && box(period, kind, row * CHART.row, CHART.row - 2, count(number, noun));
  });
  const away = period => period.state !== "up" && box(period, "away", CHART.top, floor - CHART.top, period.state);
  return shape(
    "svg", {class: "chart", width, height: CHART.height, role: "img",
            "aria-label": `History from ${localTime(from)} to ${localTime(to)}`},
    ...periods.map(away),
    ...[0, 50, 100].flatMap(share => [
      shape("path", {d: `M${CHART.left} ${y(share)}H${x(to)}`}),
      shape("text", {x: CHART.left - 4, y: y(share) + 4, "text-anchor": "end"}, `${share}%`)]),
    ...periods.map(column("traffic")), ...periods.map(column("wait")), ...Object.entries(MARKS).flatMap(marks),
    ...timeTicks(from, to, width).flatMap(({at, text}) => [
      shape("path", {d: `M${x(at)} ${floor}v5`}),
      shape("text", {class: "time", x: x(at), y: CHART.height - 3, "text-anchor": "middle"}, text)]));
}

const chartLegend = () => make("div", "legend", ...["traffic", "wait", ...Object.keys(MARKS), "away"].map(
  kind => span(make("i", `swatch ${kind}`), ` ${kind === "away" ? "not up" : kind}`)));
