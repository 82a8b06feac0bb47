"use strict";

const search = document.getElementById("filter");
const chips = [...document.querySelectorAll(".filter button")];
const verdicts = document.querySelector(".filter")?.dataset.statuses.split(",");
const isPressed = (chip) => chip.getAttribute("aria-pressed") === "true";
const COMMIT = /\b[\da-f]{10,}\b/g;
const partsOfId = (id) => id.replace(/^[^:]*\//, "").split(/[[\]-]/).filter(Boolean);

// A row is found by its name and `data-search`, or without that by its lists and tables.
const rows = [...document.querySelectorAll("details[data-status]")].map((element) => {
  const lines = element.dataset.search ? [] : element.querySelectorAll("li, th, td");
  const said = element.dataset.search ?? [...lines].map((line) => line.textContent).join(" ");
  const [name, ...about] = [...element.querySelectorAll(".label, .what small")].map((each) =>
    each.textContent.toLowerCase(),
  );
  const { status, slug = "" } = element.dataset;
  const rank = element.querySelector(".rank")?.textContent;
  const text = [name, ...about, rank, status, said.replace(COMMIT, "")].join(" ").toLowerCase();
  return { element, status, slug, name, text, commits: said.match(COMMIT) ?? [] };
});

// pytest's id has the device among the parameters, and no measurement's name.
function hasId({ name, slug }, id) {
  const [own, given] = [partsOfId(name.replace(/#[^\]]*$/, "")), partsOfId(id)];
  const found = given.reduce((count, part) => count + (part === own[count]), 0);
  return found === own.length && (given.length === found || id.includes(slug));
}

function hasWord({ status, text, commits }, word) {
  if (verdicts.includes(word)) return word === status;
  const isCommit = (id) => word.length >= 4 && (id.startsWith(word) || word.startsWith(id));
  return text.includes(word) || commits.some(isCommit);
}

function filter() {
  const typed = search.value.trim().toLowerCase();
  const query = typed.replace(/^(?:failed|error)\s+(\S*::.*?)(?: - .*)?$/, "$1");
  const statuses = chips.filter(isPressed).map((chip) => chip.dataset.status);
  const exact = query.includes("::") ? rows.filter((row) => hasId(row, query)) : [];
  const words = query.split(/\s+/);
  const found = new Set(
    exact.length ? exact : rows.filter((row) => words.every((word) => hasWord(row, word))),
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

const runTips = JSON.parse(document.getElementById("runs")?.textContent ?? "[]");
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
