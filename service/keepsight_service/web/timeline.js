// A strip for each target and tracker, which shows how every stretch of the video went.

import { Children, TITLES, byId, colorOf, fromTemplate, setText } from "./dom.js";

const REFRESH_MS = 200; // while playing, since a strip takes a pass over all its rows
// Thickness tells the kinds apart as well as colour does.
const HEIGHTS = { tracking: 0.4, stale: 0.4, unsure: 0.7, occluded: 0.7, lost: 1, drawn: 1 };

const shown = new WeakMap();
const strips = new Children(byId("strips"), () => fromTemplate("strip-template"));
let refreshed = 0;

export function showTimeline({ source, record, frame, destination, playing }) {
  const count = source.live ? frame.number + 1 : source.count;
  Object.assign(byId("seek"), { max: count - 1, value: destination ?? frame.number, hidden: Boolean(source.live) });
  byId("seek").ariaValueText = `Frame ${frame.number}`;
  if (playing && performance.now() - refreshed < REFRESH_MS) return;
  refreshed = performance.now();

  const tracks = new Map(record.tracks.map((each) => [`${each.id} ${each.tracker}`, each]));
  for (const [key, strip] of strips.match(tracks.keys())) {
    const { id, tracker, track } = tracks.get(key);
    strip.style.setProperty("--color", colorOf(id));
    strip.ariaLabel = `Target ${id}, ${TITLES[tracker]}`;
    setText(strip.firstElementChild, id);
    strip.querySelector("svg").setAttribute("viewBox", `0 0 ${Math.max(1, count - 1)} 1`);
    if (shown.get(strip) !== track.stretches) draw(strip, track.stretches);
  }
  const doubtless = Boolean(source.live) || !record.doubts.length;
  for (const id of ["previous-doubt", "next-doubt"]) byId(id).disabled = doubtless;
}

function draw(strip, stretches) {
  for (const [kind, height] of Object.entries(HEIGHTS)) {
    const width = kind === "drawn" ? 0 : 1; // of the last frame: a drawn box is a tick
    const bar = ({ first, last }) => `M${first} ${(1 - height) / 2}H${last + width}v${height}H${first}z`;
    const bars = stretches.filter((stretch) => stretch.kind === kind).map(bar);
    strip.querySelector(`[data-kind="${kind}"]`).setAttribute("d", bars.join(""));
  }
  shown.set(strip, stretches);
}
