"use strict";

const search = document.getElementById("filter");
const chips = [...document.querySelectorAll(".filter button")];
const verdicts = document.querySelector(".filter")?.dataset.statuses.split(",");
const isPressed = (chip) => chip.getAttribute("aria-pressed") === "true";
const COMMIT = /\b[\da-f]{10,}\b/g;
const partsOfId = (id) => id.replace(/^[^:[]*\//, "").split(/::|[[\]-]/).filter(Boolean);
const ID = /[^\s[]+(?:\[.*?\](?=$|[\s#:]))?(?:#[^\s:]+)?/g;
const plain = (text) => text.replace(/\x1b\[[\d;]*m/g, "").replace(/\s+/g, " ").trim().toLowerCase();
const jsonIn = (script) => JSON.parse(script?.textContent ?? "[]");
const runCells = jsonIn(document.getElementById("cells"));

// A row is found by its heading and its `data-search`.
const rows = [...document.querySelectorAll("details[data-status]")].map((element) => {
  const [name, ...about] = [...element.querySelectorAll(".label, .what small, .rank")].map((part) =>
    part.textContent.toLowerCase(),
  );
  const { status, slug, headline = "", search: said } = element.dataset;
  const text = [name, ...about, status, said.replace(COMMIT, "")].join(" ").toLowerCase();
  const runs = jsonIn(element.querySelector(".runs script"));
  const measuredAt = runs.map(([place]) => runCells[place - 1][1].split(" ")[0]);
  const commits = said.match(COMMIT) ?? [];
  return { element, status, slug, name, text, headline: plain(headline), commits, measuredAt };
});

// pytest's id has the device among the parameters. It may lack the file, and the measurement's name.
function hasId({ name, slug }, id) {
  const [[test, ownName], [asked, askedName]] = [name, id].map((text) => text.split(/#(?=[^\]]*$)/));
  const given = partsOfId(asked);
  const all = partsOfId(test);
  const own = all.slice(Math.max(all.indexOf(given[0]), 0));
  const found = given.reduce((count, part) => count + (part === own[count]), 0);
  if (found < own.length || (askedName && askedName !== ownName)) return false;
  return given.length === found || id.includes(slug);
}

// A commit means the rows that name it. If none does, it means those that were measured at it.
function rowsWith(word) {
  if (verdicts.includes(word)) return rows.filter(({ status }) => status === word);
  const isCommit = (id) => /^[\da-f]{4,}$/.test(word) && (id.startsWith(word) || word.startsWith(id));
  const naming = rows.filter(({ text, commits }) => text.includes(word) || commits.some(isCommit));
  return naming.length ? naming : rows.filter(({ measuredAt }) => measuredAt.some(isCommit));
}

// Pasted lines arrive as one, with whatever a log puts around them. The surest reading wins.
function rowsPasted(query) {
  const words = [...query.matchAll(ID)];
  const withIds = (isId) =>
    words.filter(isId).flatMap(([id]) => rows.filter((row) => hasId(row, id.replace(/:$/, ""))));
  const isCounted = ({ status }) => /(passed|failed): \d/.test(query) && query.includes(` ${status}`);
  const isJudged = ({ 0: id, index }) =>
    verdicts.some((verdict) => query.startsWith(` is ${verdict}`, index + id.length));
  const readings = [
    [
      ...withIds(([id]) => id.includes("::")),
      ...rows.filter(({ headline }) => headline && ` ${query}`.includes(` ${headline}`)),
    ],
    /::|\[/.test(query) ? rows.filter((row) => hasId(row, query)) : [],
    withIds((word) => word[0].includes("[") || isJudged(word)),
    rows.filter(isCounted),
  ];
  return readings.find((found) => found.length) ?? [];
}

function filter() {
  const query = plain(search.value);
  const statuses = chips.filter(isPressed).map((chip) => chip.dataset.status);
  const exact = rowsPasted(query);
  const byWord = query.split(/\s+/).map((word) => new Set(rowsWith(word)));
  const found = new Set(
    exact.length ? exact : rows.filter((row) => byWord.every((having) => having.has(row))),
  );
  for (const row of rows) {
    row.element.hidden = !found.has(row) || (statuses.length > 0 && !statuses.includes(row.status));
  }
  document.getElementById("nothing").hidden = rows.some(({ element }) => !element.hidden);
  history.replaceState({ text: search.value, statuses }, "");
}

function restore(state) {
  const { text = "", statuses = [] } = state ?? {};
  search.value = text;
  for (const chip of chips) {
    chip.setAttribute("aria-pressed", String(statuses.includes(chip.dataset.status)));
  }
  filter();
}

// Following a link to a row makes a history entry without a filter, so the row is never hidden.
function arrive() {
  restore(history.state);
  const row = document.getElementById(location.hash.slice(1));
  if (row?.matches("details")) Object.assign(row, { open: true }).scrollIntoView();
}

if (search) {
  search.addEventListener("input", filter);
  for (const chip of chips) {
    chip.addEventListener("click", () => {
      chip.setAttribute("aria-pressed", String(!isPressed(chip)));
      filter();
    });
  }
  addEventListener("popstate", arrive);
  for (const link of document.querySelectorAll('a[href^="#"]')) {
    link.addEventListener("click", () => {
      if (link.hash !== location.hash) return;
      history.pushState(null, ""); // the browser makes no new entry for the address that it shows
      arrive();
    });
  }
  arrive();
}

async function unpackPlotly() {
  const packed = atob(document.getElementById("plotly").textContent);
  const bytes = new Uint8Array(packed.length).map((_, at) => packed.charCodeAt(at));
  const source = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const script = document.createElement("script");
  script.textContent = await new Response(source).text();
  document.head.append(script);
}

const runTips = jsonIn(document.getElementById("runs"));
const axis = {
  automargin: true,
  zeroline: false,
  fixedrange: true,
  ticklabelstandoff: 4,
  title: { standoff: 8, font: { size: 11 } },
};
const template = {
  layout: {
    xaxis: axis,
    yaxis: axis,
    margin: { l: 8, r: 12, t: 6, b: 8 },
    font: { family: getComputedStyle(document.body).fontFamily, size: 11 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    showlegend: false,
    dragmode: false,
    hovermode: "closest",
  },
};
let plotly;

async function draw(element) {
  await (plotly ??= unpackPlotly());
  const { data, layout } = JSON.parse(element.querySelector("script").textContent);
  for (const trace of data.filter(({ meta }) => meta === "runs")) {
    Object.assign(trace, { hoverinfo: "y+text", text: trace.x.map((run) => runTips[run - 1]) });
  }
  const config = { displayModeBar: false, responsive: true, typesetMath: false };
  await Plotly.newPlot(element, data, { template, ...layout }, config);
  element.classList.add("drawn");
}

const inView = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      inView.unobserve(target);
      draw(target);
    }
  },
  { rootMargin: "600px" },
);
document.querySelectorAll(".plot").forEach((element) => inView.observe(element));
