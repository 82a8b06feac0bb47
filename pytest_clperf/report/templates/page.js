"use strict";

const rows = [...document.querySelectorAll("details[data-status]")].map((element) => ({
  element,
  text: element.querySelector("summary").textContent.toLowerCase(),
}));
const search = document.getElementById("filter");
const chips = [...document.querySelectorAll(".filter button")];
const isPressed = (chip) => chip.getAttribute("aria-pressed") === "true";

function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  const statuses = chips.filter(isPressed).map((chip) => chip.dataset.status);
  for (const { element, text } of rows) {
    const chosen = !statuses.length || statuses.includes(element.dataset.status);
    element.hidden = !chosen || !words.every((word) => text.includes(word));
  }
  document.getElementById("nothing").hidden = rows.some(({ element }) => !element.hidden);
}

search?.addEventListener("input", filter);
for (const chip of chips) {
  chip.addEventListener("click", () => {
    chip.setAttribute("aria-pressed", String(!isPressed(chip)));
    filter();
  });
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
