"use strict";
// Making and updating elements, and asking the daemon.

const TIMEOUT_MS = 5000;
const TONES = {
  ok: "good", master: "good", active: "good", notice: "soft", unused: "soft", warning: "warn",
  held: "warn", silent: "warn", unknown: "warn", suspect: "warn", init: "warn", armed: "warn",
  unreachable: "bad", disabled: "bad", critical: "bad", error: "bad", down: "bad", fenced: "bad", bad: "bad",
};

const byId = id => document.getElementById(id);
const count = (number, one, many = one + "s") =>
  `${number.toLocaleString("en")} ${number === 1 ? one : many}`;
const total = (items, key) => items.reduce((sum, item) => sum + item[key], 0);
const localTime = when => new Date(when).toLocaleString("sv");  // as ISO 8601 writes it
const isShown = child => Boolean(child) || child === 0;

// The only way in which data enters the page: append() makes strings into text nodes.
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter(isShown));
  return element;
}

function withAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  element.append(...children.filter(isShown));
  return withAttributes(element, attributes);
}

// A key tells show() that this is the same element as before, wherever it now stands.
const keyed = (key, element) => withAttributes(element, {"data-key": key});
const toned = word => make("span", TONES[word], word);
const listed = (items, separator) => items.flatMap((item, at) => at ? [separator, item] : [item]);

// On a phone a row wraps like a paragraph, and there a heading that ends in a colon precedes its cell.
function table(headings, rows, keys = []) {
  const cell = (content, column) => withAttributes(
    make("td", "", content), headings?.[column].endsWith(":") ? {"data-label": headings[column]} : {});
  const head = headings && make("tr", "head", ...headings.map(
    heading => make("th", "", heading.replace(/:$/, ""))));
  return make("table", "", head, ...rows.map(
    (cells, at) => keyed(keys[at] ?? `row ${at}`, make("tr", "", ...cells.map(cell)))));
}

// Whether a <details> is open is the reader's choice. The policy lets only CSSOM set a style.
function update(node, wanted) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== wanted.data) node.data = wanted.data;
    return node;
  }
  for (const name of new Set([...node.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (name === "open" || value === node.getAttribute(name)) continue;
    if (name === "style") node.style.cssText = wanted.style.cssText;
    else if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  updateChildren(node, [...wanted.childNodes]);
  return node;
}

function updateChildren(parent, wanted) {
  const keyOf = (node, at) => `${node.nodeName} ${node.dataset?.key ?? at}`;
  const old = new Map([...parent.childNodes].map((node, at) => [keyOf(node, at), node]));
  const nodes = new Set(wanted.map((node, at) => {
    const kept = old.get(keyOf(node, at));
    old.delete(keyOf(node, at));
    return kept ? update(kept, node) : node;
  }));
  [...parent.childNodes].filter(node => !nodes.has(node)).forEach(node => node.remove());
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

// Changes only what differs, so that what the reader has selected, focused or opened stays.
function show(id, ...children) {
  updateChildren(byId(id), [...make("div", "", ...children).childNodes]);
}

// Paths are relative, so that the page works below a prefix behind a proxy. An error's message is
// the daemon's or ours, never the browser's.
async function ask(path) {
  let response;
  try {
    response = await fetch(path, {headers: credentials(), signal: AbortSignal.timeout(TIMEOUT_MS)});
  } catch (error) {
    throw new Error(error.name === "TimeoutError" ? `it has been silent for ${TIMEOUT_MS / 1000} s`
                                                  : "it cannot be reached");
  }
  const body = await response.json().catch(() => null);
  if (response.ok && body) return body;
  throw new Error(body?.error ?? `something else answered, with HTTP status ${response.status}`);
}

// The latest answers.
const latest = {status: null, answeredAt: null, fabric: null, links: null, load: null, found: null};
