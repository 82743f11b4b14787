// All that the reader chooses is kept in the address, so that any view can be passed on.

const chosen = name => new URLSearchParams(location.hash.slice(1)).get(name) ?? "";
const query = values => new URLSearchParams(Object.entries(values).filter(([, value]) => value));

// The present address, with those values changed. An empty one is dropped.
const addressWith = changes =>
  `#${query({...Object.fromEntries(new URLSearchParams(location.hash.slice(1))), ...changes})}`;

const anchor = (href, ...label) => withAttributes(make("a", "", ...label), {href});
const findLink = (text, label = text) => anchor(`#${query({find: text})}`, label);
const linkLink = (name, label = name) => anchor(`#${query({link: name})}`, label);
const jobLinks = ids => listed(ids.map(id => anchor(`#${query({job: id})}`, id)), ", ");

// Keeps a part of the page up to date with what the address asks of it. `question` gives what to ask
// for, or nothing. Call the result to ask at once.
function follow(question, intervalMs, take, fail) {
  let timer = 0, turn = 0, asked = null;
  async function run() {
    const own = ++turn;
    clearTimeout(timer);
    asked = question();
    const answer = asked ? await asked.fetch().catch(error => error) : null;
    if (own !== turn) return;
    if (asked) timer = setTimeout(run, intervalMs);
    if (answer instanceof Error) fail(answer);
    else take(answer);
  }
  addEventListener("hashchange", () => question()?.key !== asked?.key && run());
  run();
  return run;
}

// For follow(): the answers to all those paths, or to the one.
const asking = (path, ...others) => ({
  key: path,
  fetch: () => others.length ? Promise.all([path, ...others].map(ask)) : ask(path),
});

// A form's fields are named as in the address.
function bindForm(id, more = {}) {
  const fields = [...byId(id).elements].filter(field => field.name);
  const fill = () => fields.forEach(field => field.value = chosen(field.name));
  byId(id).addEventListener("submit", event => {
    event.preventDefault();
    location.hash = addressWith(
      {...more, ...Object.fromEntries(fields.map(field => [field.name, field.value.trim()]))});
  });
  addEventListener("hashchange", fill);
  fill();
}
