// Keeps the page current. It fetches the page again and changes only the nodes that differ, so the
// focus, the scroll position, a selection and what is typed in a form all stay.
const EVERY_MS = 2000;
const PATIENCE_MS = 8000;

const kind = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
const hasFocus = (node) => node.contains(document.activeElement);

function updateAttributes(old, fresh) {
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
}

function updateChildren(old, fresh) {
  const spare = new Map();
  for (const node of old.childNodes) {
    if (!spare.has(kind(node))) spare.set(kind(node), []);
    spare.get(kind(node)).push(node);
  }
  const wanted = [...fresh.childNodes].map((node) => {
    const match = spare.get(kind(node))?.shift();
    if (match) update(match, node);
    return match ?? node;
  });
  for (const node of [...spare.values()].flat()) {
    // A row that has left its list stays, struck out, until the focus moves on.
    const rows = hasFocus(node) ? (node.matches("li") ? [node] : node.querySelectorAll("li")) : [];
    rows.forEach((row) => row.classList.add("gone"));
    if (!rows.length) node.remove();
  }
  // Moving a node takes its focus away, so the others move around it.
  let next = old.firstChild;
  for (const node of wanted) {
    if (node === next || (node.parentNode === old && hasFocus(node))) next = node.nextSibling;
    else old.insertBefore(node, next);
  }
}

function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  updateAttributes(old, fresh);
  updateChildren(old, fresh);
}

// Scrolls by as much as most of what is in view has moved. One row may have gone elsewhere.
function keepingView(change) {
  const top = (node) => node.getBoundingClientRect().top;
  const marks = [...document.querySelectorAll("main :is(li, figure, h2, p, summary)")]
    .map((node) => [node, top(node)])
    .filter(([, before]) => scrollY > 0 && before > 0 && before < innerHeight);
  change();
  const moves = marks.filter(([node]) => node.isConnected).map(([node, before]) => top(node) - before);
  const move = moves.sort((a, b) => a - b)[moves.length >> 1];
  if (move) scrollBy(0, move);
}

async function refresh() {
  // A browser refuses to fetch an address that has a password in it.
  const address = location.origin + location.pathname + location.search;
  const response = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.querySelector("main[data-live]")) throw new Error(`status ${response.status}`);
  const parts = page.querySelectorAll("[data-live]");
  keepingView(() => parts.forEach((part) => update(document.getElementById(part.id), part)));
  document.title = page.title;
}

function showLost(isLost) {
  keepingView(() => {
    document.getElementById("lost").hidden = !isLost;
    document.body.classList.toggle("lost", isLost);
  });
  if (isLost) document.title = "(!) No connection · ranwatch";
}

async function keepCurrent() {
  for (;;) {
    // A browser slows a hidden tab's timers, so coming back to it also ends the wait.
    await new Promise((resolve) => {
      document.onvisibilitychange = resolve;
      setTimeout(resolve, EVERY_MS);
    });
    await refresh().then(() => showLost(false), () => showLost(true));
  }
}

if (!("fixed" in document.body.dataset)) keepCurrent();
