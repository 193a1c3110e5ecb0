// The list of targets and the latency chart.

import { Children, byId, colorOf, fromTemplate, percent, setText } from "./dom.js";
import { HISTORY } from "./lane.js";

const COLUMNS = ["roundTrip", "decode", "track"];

const readingsOf = new WeakMap();
const targetRows = new Children(byId("targets"), (id) => {
  const row = fromTemplate("target-template");
  row.dataset.id = id;
  row.style.setProperty("--color", colorOf(id));
  row.querySelector("strong").textContent = `Target ${id}`;
  for (const button of row.querySelectorAll("button")) button.ariaLabel = `${button.textContent} target ${id}`;
  readingsOf.set(row, new Children(row, () => fromTemplate("reading-template")));
  return row;
});

export function showTargets({ lanes, targets }) {
  for (const [id, row] of targetRows.match(targets.keys())) {
    for (const [lane, reading] of readingsOf.get(row).match(lanes)) {
      const { status, confidence } = lane.targets.get(id);
      reading.dataset.status = status;
      reading.querySelector("progress").value = confidence;
      setText(reading.querySelector(".tracker"), lane.title);
      setText(reading.querySelector(".status"), status);
      setText(reading.querySelector(".confidence"), status === "ready" ? "–" : percent(confidence));
    }
  }
}

const lines = new Children(byId("chart"), (lane) => {
  const line = document.createElementNS("http://www.w3.org/2000/svg", "polyline");
  line.dataset.tracker = lane.tracker;
  return line;
});
const medianRows = new Children(byId("medians"), (lane) => {
  const row = document.createElement("tr");
  row.dataset.tracker = lane.tracker;
  row.appendChild(document.createElement("th")).textContent = lane.title;
  row.append(...COLUMNS.map(() => document.createElement("td")));
  return row;
});

export function showLatency({ lanes }) {
  const slowest = Math.max(10, ...lanes.flatMap((lane) => lane.timings.map(({ roundTrip }) => roundTrip)));
  const top = 10 * 2 ** Math.ceil(Math.log2(slowest / 10));
  setText(byId("chart-top"), `${top} ms`);
  byId("chart").setAttribute("viewBox", `0 0 ${HISTORY - 1} ${top}`);
  for (const [{ timings }, line] of lines.match(lanes)) {
    line.setAttribute("points", timings.map(({ roundTrip }, index) => [index, top - roundTrip]).join(" "));
  }
  for (const [{ timings }, row] of medianRows.match(lanes)) {
    COLUMNS.forEach((column, index) => {
      const sorted = timings.map((timing) => timing[column]).sort((a, b) => a - b);
      setText(row.cells[index + 1], sorted[sorted.length >> 1]?.toFixed(1) ?? "–");
    });
  }
}
