// The list of targets and the latency chart.

import { Children, TITLES, byId, colorOf, fromTemplate, percent, setText } from "./dom.js";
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

export function showTargets({ record, frame: { number } }) {
  for (const [id, item] of targetRows.match(record.ids)) {
    const tracks = record.setup.trackers.map((tracker) => record.track(id, tracker));
    const endsHere = tracks.some((track) => track.endsAt(number));
    item.querySelector(".end").hidden = endsHere;
    item.querySelector(".end").disabled = !tracks.some((track) => track.at(number));
    item.querySelector(".continue").hidden = !endsHere;
    for (const [tracker, reading] of readingsOf.get(item).match(record.setup.trackers)) {
      const row = record.track(id, tracker).at(number);
      const measured = row && !row.drawn;
      reading.dataset.status = measured ? row.status : "";
      reading.querySelector("progress").value = measured ? row.confidence : 0;
      setText(reading.querySelector(".tracker"), TITLES[row?.tracker ?? tracker]);
      setText(reading.querySelector(".status"), measured ? row.status : row ? "drawn" : "no box");
      setText(reading.querySelector(".confidence"), measured ? percent(row.confidence) : "–");
    }
  }
  for (const [id, edits] of Object.entries({ undo: record.undoable, redo: record.redoable })) {
    byId(id).disabled = !edits.length;
    byId(id).title = edits.length ? `${byId(id).textContent}: ${edits.at(-1).name}` : "";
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
  row.appendChild(document.createElement("th")).textContent = TITLES[lane.tracker];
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
