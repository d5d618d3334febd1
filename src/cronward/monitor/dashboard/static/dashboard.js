// Every page works without this file. It adds local times, refreshing, search as you type and copy buttons.

const REFRESH_MS = 10_000;
const EAGER_MS = 2_000;
const PATIENCE_MS = 8_000;
const TYPING_MS = 200;

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);

// Times

const readerZone = Intl.DateTimeFormat().resolvedOptions().timeZone;
let showUtc = document.cookie.split("; ").includes("cronward_utc=1");
const shownZone = () => (showUtc ? "UTC" : readerZone);

function timeWriter(timeZone) {
  const format = new Intl.DateTimeFormat("en-US", {
    timeZone, year: "numeric", month: "short", day: "numeric",
    hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23", timeZoneName: "short",
  });
  const partsOf = (date) => Object.fromEntries(format.formatToParts(date).map((part) => [part.type, part.value]));
  const thisYear = partsOf(new Date()).year;
  return (date, withZone) => {
    const { day, month, year, hour, minute, second, timeZoneName } = partsOf(date);
    const calendar = year === thisYear ? `${day} ${month}` : `${day} ${month} ${year}`;
    return `${calendar}, ${hour}:${minute}:${second}${withZone ? ` ${timeZoneName}` : ""}`;
  };
}

function enhance(root) {
  const write = timeWriter(shownZone());
  const writeLocal = timeWriter(readerZone);
  for (const time of all("time", root)) {
    const date = new Date(time.dateTime);
    const utc = `${time.dateTime.replace("T", " ").replace("Z", "")} UTC`;
    time.title = readerZone === "UTC" ? utc : `${writeLocal(date, true)}\n${utc}`;
    if (time.dataset.clock) time.textContent = write(date, time.dataset.clock === "zoned");
  }
  for (const label of all("[data-zone]", root)) label.textContent = shownZone();
  for (const control of all("[data-needs-script]", root)) control.hidden = false;
  const toggle = root.getElementById("zone-toggle");
  if (toggle) toggle.hidden = readerZone === "UTC";
  if (toggle) toggle.firstElementChild.textContent = showUtc ? "UTC" : "Local";
}

byId("zone-toggle")?.addEventListener("click", () => {
  showUtc = !showUtc;
  document.cookie = `cronward_utc=${Number(showUtc)}; path=/; max-age=31536000; samesite=lax`;
  enhance(document);
});

for (const field of all("input[data-reader-zone]")) field.value = readerZone;

// Refreshing. The page is patched in place, which keeps focus, selection and scroll positions.

function patch(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    node.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);

  const spare = new Set(node.childNodes);
  const children = [...fresh.childNodes].map((wanted) => {
    const match = [...spare].find((child) => child.nodeName === wanted.nodeName && child.id === wanted.id);
    if (!match) return wanted;
    spare.delete(match);
    patch(match, wanted);
    return match;
  });
  for (const child of spare) child.remove();
  children.forEach((child, place) => {
    if (node.childNodes[place] !== child) node.insertBefore(child, node.childNodes[place] ?? null);
  });
}

function show(page) {
  const focused = document.activeElement;
  enhance(page);
  for (const region of all("[data-live]")) patch(region, page.getElementById(region.id));
  document.title = page.title;
  byId("favicon").setAttribute("href", page.getElementById("favicon").getAttribute("href"));
  // A row that moved has lost the focus.
  if (document.activeElement !== focused && focused.isConnected) focused.focus({ preventScroll: true });
}

let shownAt = new Date();

function report(trouble) {
  const wasStale = document.body.classList.contains("stale");
  document.body.classList.toggle("stale", Boolean(trouble));
  for (const notice of all("#connection [data-trouble]")) notice.hidden = notice.dataset.trouble !== trouble;
  if (trouble === "login") return clearPage();
  if (!trouble || wasStale) return;
  byId("shown-at").textContent = timeWriter(shownZone())(shownAt, true);
  document.title = "Out of date · cronward";
}

// Whoever finds the page after its session has ended must not be able to read it. A new login brings it back.
function clearPage() {
  byId("content")?.remove();
  byId("favicon")?.remove();
  document.title = "Logged out · cronward";
}

// Another tab may have logged in as someone else, who must not find this user's page.
const accountOf = (page) => page.getElementById("account")?.title;

let timer;
let latest = 0;

async function refresh() {
  clearTimeout(timer);
  const mine = ++latest;
  let trouble = "lost";
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (mine !== latest) return;
    if (page.getElementById("login")) trouble = "login";
    else if (response.ok && (!byId("content") || accountOf(page) !== accountOf(document))) return location.replace(location.pathname + location.search);
    else if (response.status === 404) trouble = "gone";
    else if (response.ok) {
      show(page);
      shownAt = new Date();
      trouble = null;
    }
  } catch (error) {
    if (mine !== latest) return;
    console.warn("Could not refresh:", error);
  }
  report(trouble);
  refreshLater();
}

function refreshLater() {
  // Someone who has just sent a test alert is watching for its delivery.
  timer = setTimeout(refresh, document.querySelector(".state.waiting") ? EAGER_MS : REFRESH_MS);
}

if (byId("connection")) {
  refreshLater();
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
}

// Search

const search = byId("search");

search?.addEventListener("input", () => {
  const query = new URLSearchParams([...new FormData(search.form)].filter(([, value]) => value));
  clearTimeout(timer);
  latest++;
  timer = setTimeout(() => {
    history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
    refresh();
  }, TYPING_MS);
});

document.addEventListener("keydown", (event) => {
  const typing = event.target.matches("input, textarea");
  if (event.key !== "/" || !search || typing || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  search.focus();
  search.select();
});

// A double click sends a form once.

document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("form[method=post] button:not([type])")) event.preventDefault();
});

// Copy buttons

document.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-copy]");
  if (!button) return;
  const text = button.closest(".snippet").querySelector("pre");
  try {
    await navigator.clipboard.writeText(text.textContent);
    button.textContent = "Copied";
  } catch {
    // Browsers keep the clipboard from pages that came over plain HTTP.
    getSelection().selectAllChildren(text);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 2000);
});

enhance(document);
