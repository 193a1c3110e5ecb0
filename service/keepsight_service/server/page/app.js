// Connects the page's controls to the player.

import { byId, setText } from "./dom.js";
import { Editor } from "./editor.js";
import { KeepsightError } from "./keepsight.js";
import { showLatency, showTargets } from "./panels.js";
import { Player } from "./player.js";
import { sampleBoxes } from "./sample.js";
import { Sample, VideoFile, Webcam } from "./sources.js";
import { showStages } from "./stage.js";

const KEY_STORAGE = "keepsight-api-key";
const UNREACHABLE = "The server is not answering. When it is back, press Play to carry on from the boxes shown.";

const player = new Player({ onChange: render, onError: report });
const editor = new Editor(byId("stages"), player, render);

function render() {
  const { source, frame, playing, targets, log } = player;
  showStages(player, editor.draft);
  showTargets(player);
  showLatency(player);

  const seekable = Number.isFinite(source.duration);
  byId("seek").hidden = !seekable;
  if (seekable) byId("seek").max = source.duration;
  if (seekable && playing) byId("seek").value = frame.time;
  setText(byId("clock"), clock(frame.time) + (seekable ? ` / ${clock(source.duration)}` : ""));
  setText(byId("play"), playing ? "Pause" : source.ended ? "Rewind" : "Play");
  setText(byId("hint"), hint());
  byId("example").hidden = !(source instanceof Sample) || targets.size > 0 || editor.draft !== null;
  byId("download").disabled = log.empty;
}

function hint() {
  if (editor.draft) return "Drag a new box, or use the keys: arrows move, Shift+arrows resize, Enter keeps, Esc cancels.";
  if (player.source.ended && !player.playing) return "That was the last frame. Download the boxes, or rewind.";
  if (!player.targets.size) return "Drag a box around something.";
  if (player.playing && player.log.empty) return "Waiting for the server…";
  if (player.playing) return "To correct a box, draw over it.";
  return "Press Play to follow. Draw over a box to correct it, or elsewhere to add one.";
}

function clock(seconds) {
  return `${Math.floor(seconds / 60)}:${(Math.floor(10 * (seconds % 60)) / 10).toFixed(1).padStart(4, "0")}`;
}

function report(error) {
  if (error.code === "unauthorized") return askForKey();
  const refusal = error instanceof KeepsightError ? `The server refused: ${error.message}` : error.message;
  showError(error.code === "disconnected" ? UNREACHABLE : refusal);
}

function showError(message) {
  byId("error").hidden = !message;
  setText(byId("error"), message);
}

function askForKey() {
  byId("key-form").hidden = false;
  byId("key").select();
}

/** Use this key if the server takes it, or ask for another. Returns whether it was taken. */
async function tryKey(key) {
  // A header cannot carry other characters, so no server has such a key.
  const headers = /^[ -~]+$/.test(key ?? "") ? { Authorization: `Bearer ${key}` } : {};
  const response = await fetch("v1/trackers", { headers }).catch(() => {
    throw new Error(UNREACHABLE);
  });
  if (response.status === 401) {
    askForKey();
    return false;
  }
  player.apiKey = key;
  byId("key-form").hidden = true;
  return true;
}

async function togglePlay() {
  if (player.playing) return player.pause();
  if (player.source.ended) return seek(0);
  await editor.confirm();
  await player.play();
}

async function seek(seconds) {
  editor.cancel();
  byId("seek").value = seconds;
  await player.seek(seconds);
}

async function useSource(button, source) {
  editor.draft = null;
  await player.useSource(source);
  for (const other of button.parentElement.children) other.ariaPressed = other === button;
  byId("seek").value = 0;
}

const openFile = async (file) => file && useSource(byId("use-file"), await VideoFile.open(file));

function useTrackers() {
  player.useTrackers(byId("tracker").value.split(" "), byId("preset").value);
}

async function changeTrackers() {
  const resume = player.playing;
  await player.pause();
  useTrackers();
  render();
  if (resume) await player.play();
}

/** Handle an event, and put whatever goes wrong on the page. */
function on(id, type, action) {
  byId(id).addEventListener(type, async (event) => {
    showError("");
    try {
      await action(event);
    } catch (error) {
      report(error);
    }
  });
}

on("use-sample", "click", ({ target }) => useSource(target, new Sample()));
on("use-file", "click", () => byId("file").click());
on("use-webcam", "click", async ({ target }) => {
  await useSource(target, await Webcam.open());
  await player.play();
});
on("file", "change", ({ target }) => {
  const [file] = target.files;
  target.value = ""; // so that choosing the same file again is a change
  return openFile(file);
});
on("stages", "dragover", (event) => event.preventDefault());
on("stages", "drop", (event) => {
  event.preventDefault();
  return openFile(event.dataTransfer.files[0]);
});
on("stages", "keydown", (event) => {
  if (event.key !== " ") return;
  event.preventDefault();
  return togglePlay();
});
on("tracker", "change", changeTrackers);
on("preset", "change", changeTrackers);
on("play", "click", togglePlay);
on("seek", "input", () => player.pause());
on("seek", "change", ({ target }) => seek(target.valueAsNumber));
on("add", "click", () => editor.begin());
on("download", "click", () => player.log.download());
on("example", "click", async () => {
  await player.pause();
  for (const box of sampleBoxes(player.frame.time)) player.edit(null, box);
  byId("play").focus();
  await player.play();
});
on("targets", "click", async ({ target }) => {
  const id = target.closest("li")?.dataset.id;
  if (target.matches(".redraw")) await editor.begin(id);
  if (target.matches(".remove")) {
    await player.pause();
    player.edit(id, null);
    editor.cancel();
    byId("play").focus();
  }
});
on("key-form", "submit", async (event) => {
  event.preventDefault();
  const key = byId("key").value.trim();
  if (!(await tryKey(key))) throw new Error("The server did not accept that key.");
  sessionStorage.setItem(KEY_STORAGE, key);
  byId("play").focus();
});

// A hidden tab is given no frames, while its video would run on.
document.addEventListener("visibilitychange", () => document.hidden && player.pause());
addEventListener("pagehide", () => player.lanes.forEach((lane) => lane.disconnect()));

useTrackers();
await player.useSource(new Sample());
await tryKey(sessionStorage.getItem(KEY_STORAGE)).catch(report);
