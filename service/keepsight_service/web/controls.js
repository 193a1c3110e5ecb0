// The menus, the buttons under the video, and the words that say what to do next.

import { Children, byId, fromTemplate, setText } from "./dom.js";

const choices = new Children(byId("choices"), (id) => {
  const button = fromTemplate("choice-template");
  button.value = id;
  button.textContent = `Correct target ${id}`;
  return button;
});

export function showControls(player, editor) {
  const { source, record, frame, playing, ended } = player;
  // Set every time, because a browser may put old choices back into menus.
  choose("tracker", record.setup.trackers.join(" "));
  choose("preset", record.setup.preset);
  for (const button of byId("sources").children) button.ariaPressed = button.value === source.kind;

  byId("viewer").dataset.busy = player.busy;
  setText(byId("play"), playing ? "Pause" : ended ? "Rewind" : "Play");
  for (const id of ["step-back", "step-on"]) byId(id).disabled = Boolean(source.live);
  setText(byId("frame"), String(frame.number));
  setText(byId("clock"), clock(frame.time) + (source.live ? "" : ` / ${clock(source.timeOf(source.count - 1))}`));
  byId("download").disabled = !record.ids.length;

  const [behind] = playing || editor.draft ? [] : player.leftBehind;
  setText(byId("hint"), hint(player, editor, behind));
  byId("resume").hidden = !behind;
  byId("example").hidden = source.kind !== "sample" || record.ids.length > 0 || editor.draft !== null;
  setText(byId("waiting"), waiting(player));
  showPrompt(editor);
}

function choose(id, value) {
  if (byId(id).value !== value) byId(id).value = value;
}

function showPrompt({ draft, dragging }) {
  byId("prompt").hidden = !draft || (dragging && draft.id === undefined && !draft.choices);
  if (byId("prompt").hidden) return;
  const asking = draft.id === undefined;
  setText(byId("question"), asking ? "What is this box?" : draft.id ? `Correcting target ${draft.id}` : "A new target");
  choices.match(asking ? draft.choices : []);
  setText(byId("keep"), asking ? "New target" : "Keep");
  byId("keep").classList.toggle("primary", !asking);
}

function hint({ source, record, frame, playing, ended }, { draft, dragging }, behind) {
  if (dragging) return "Esc cancels.";
  if (draft) return "Drag its middle or draw again. Arrows move it, with Shift resize it, with Alt go faster.";
  if (behind) return `Target ${behind.id} is tracked only as far as frame ${behind.number}.`;
  if (!record.ids.length) return "Drag a box around something.";
  if (playing) return "To correct a box, draw over it.";
  if (ended) return "That was the last frame. Check the timeline, or download the boxes.";
  const outdated = !source.live && record.tracks.some(({ track }) => track.at(frame.number + 1)?.stale);
  if (outdated) return "Press Play to track on from here. That replaces the outdated boxes.";
  return "Press Play to follow. Draw a box to correct a target or to add one.";
}

function waiting({ source, lanes, playing, trouble, waitingFor }) {
  const reached = lanes.find(({ catchingUp }) => catchingUp !== null)?.catchingUp;
  if (playing && reached !== undefined) return `Picking up from the last clear view: frame ${reached}…`;
  if (trouble || waitingFor === "server") return "Waiting for the server…";
  if (waitingFor) return source.live ? "Waiting for the camera…" : "Reading the file…";
  return "";
}

function clock(seconds) {
  const tenths = Math.floor(10 * seconds + 1e-6);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}
