// Connects the page's controls to the player.

import { Camera } from "./camera.js";
import { showControls } from "./controls.js";
import { byId } from "./dom.js";
import { Editor, focusStage, stepsOf } from "./editor.js";
import { listTrackers } from "./keepsight.js";
import { clearError, confirmDiscard, report, showTrouble } from "./notices.js";
import { showLatency, showTargets } from "./panels.js";
import { Player } from "./player.js";
import { Sample, sampleBoxes } from "./sample.js";
import { showStages } from "./stage.js";
import { showTimeline } from "./timeline.js";
import { VideoFile } from "./video-file.js";

const KEY_STORAGE = "keepsight-api-key";

const chosenSetup = () => ({ trackers: byId("tracker").value.split(" "), preset: byId("preset").value });
const player = new Player(chosenSetup(), { onChange: render, onError: report });
const editor = new Editor(player, render);
let openings = 0;

function render() {
  showStages(player, editor.draft);
  showTimeline(player);
  showControls(player, editor);
  showTargets(player);
  showLatency(player);
  showTrouble(player.trouble);
}

/** Switch to the source that `open` gives, unless that fails, or the user would rather keep the work. */
async function useSource(open) {
  await player.pause();
  if (player.record.unsaved && !(await confirmDiscard())) return;
  const [opening, edit] = [++openings, player.record.undoable.at(-1)];
  byId("opening").hidden = false;
  const source = await open().finally(() => (byId("opening").hidden ||= opening === openings));
  // Opening can take a while, in which the user may have chosen again or gone on working.
  const worked = player.record.undoable.at(-1) !== edit && player.record.unsaved;
  if (opening !== openings || (worked && !(await confirmDiscard()))) return source.close();
  editor.cancel();
  await player.useSource(source);
  if (source.live) player.play();
  if (source.truncated) throw new Error("The end of this file is missing. Frames up to the cut can be tracked.");
}

const openFile = (file) => file && useSource(() => VideoFile.open(file));

function togglePlay() {
  if (player.playing) return player.pause();
  if (player.ended) return player.seek(0);
  return player.play();
}

function step(frames) {
  return player.source.live || player.seek((player.destination ?? player.frame.number) + frames);
}

/** Go to the next doubtful stretch, or the previous if `direction` is -1, and round at the ends. */
function findDoubt(direction) {
  const doubts = direction > 0 ? player.record.doubts : player.record.doubts.reverse();
  const here = player.destination ?? player.frame.number;
  if (player.source.live || !doubts.length) return null;
  return player.seek(doubts.find((number) => direction * (number - here) > 0) ?? doubts[0]);
}

/** The frame under way is let through first, so that the session stays in step. */
async function edit(change) {
  await player.pause();
  player.edit(change);
}

const undo = () => edit((record) => record.undo());
const redo = () => edit((record) => record.redo());

function changeSetup(setup) {
  return settled(async () => {
    const resume = player.playing;
    await edit((record, { number }) => record.useSetup(setup, number));
    if (resume) player.play();
    if (setup.preset === "paper") warnOfHiddenTarget();
  })();
}

function warnOfHiddenTarget() {
  const { record, frame } = player;
  const hidden = record.tracks.find(({ track }) => ["occluded", "lost"].includes(track.at(frame.number)?.status));
  if (hidden) throw new Error(`Target ${hidden.id} is out of sight, and the paper preset may not find it again.`);
}

function download() {
  const href = URL.createObjectURL(new Blob([player.record.save()], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: "keepsight-boxes.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function editTarget({ target: button, detail: clicks }) {
  // The list closes up after a removal, so the second click of a double one would hit another target.
  if (!button.matches("button") || clicks > 1 || !editor.settle()) return;
  const { id } = button.closest("li").dataset;
  if (button.value === "redraw") return editor.offer(id);
  await edit((record, { number }) => record.ids.includes(id) && record[button.value](id, number));
  byId("undo").focus();
}

function shortcutFor(event) {
  const key = event.key.toLowerCase();
  if (event.target.matches("#key, dialog *") || editor.dragging) return null;
  if ((event.ctrlKey || event.metaKey) && key === "z") return event.shiftKey ? redo : undo;
  if (!event.target.matches(".stage, #seek") || event.defaultPrevented || event.metaKey) return null;
  const steps = stepsOf(event);
  const arrows = { arrowleft: () => step(-steps), arrowright: () => step(steps) };
  const letters = { " ": togglePlay, n: () => findDoubt(1), p: () => findDoubt(-1) };
  return arrows[key] ?? (steps === 1 ? letters[key] : null);
}

/** Use this key if the server takes it. */
async function useKey(apiKey) {
  await listTrackers({ apiKey });
  player.apiKey = apiKey;
  byId("key-form").hidden = true;
}

/** An action that first deals with the box being drawn. */
function settled(action) {
  return (...values) => (editor.settle() ? action(...values) : render());
}

/** Do something for the user, and put whatever goes wrong on the page. */
async function attempt(action) {
  clearError();
  try {
    await action();
  } catch (error) {
    report(error);
  }
}

function on(id, type, action) {
  byId(id).addEventListener(type, (event) => attempt(() => action(event)));
}

await player.useSource(new Sample());

on("use-sample", "click", settled(() => useSource(async () => new Sample())));
on("use-file", "click", settled(() => byId("file").click()));
on("use-webcam", "click", settled(() => useSource(Camera.open)));
on("file", "change", ({ target }) => {
  const [file] = target.files;
  target.value = ""; // so that choosing the same file again is a change
  return openFile(file);
});
on("tracker", "change", () => changeSetup(chosenSetup()));
on("preset", "change", () => changeSetup(chosenSetup()));

on("play", "click", settled(togglePlay));
on("step-back", "click", settled(() => step(-1)));
on("step-on", "click", settled(() => step(1)));
on("seek", "input", ({ target }) => settled((number) => player.seek(number))(target.valueAsNumber));
on("previous-doubt", "click", settled(() => findDoubt(-1)));
on("next-doubt", "click", settled(() => findDoubt(1)));
on("resume", "click", async () => {
  await player.seek(player.leftBehind[0].number);
  byId("play").focus();
  player.play();
});

on("add", "click", settled(() => editor.offer()));
on("keep", "click", () => editor.keep(editor.draft.id ?? null));
on("choices", "click", ({ target }) => target.value && editor.keep(target.value));
on("cancel", "click", () => editor.cancel());
on("targets", "click", editTarget);
on("undo", "click", settled(undo));
on("redo", "click", settled(redo));
on("download", "click", settled(download));
on("example", "click", async () => {
  await edit((record, frame) => {
    if (!record.ids.length) for (const box of sampleBoxes(frame.time)) record.draw(null, frame, box);
  });
  byId("play").focus();
  player.play();
});

on("dismiss", "click", () => focusStage({ preventScroll: true }));
on("key-form", "submit", async (event) => {
  event.preventDefault();
  const key = byId("key").value.trim();
  await useKey(key).catch((error) => {
    throw error.code === "unauthorized" ? new Error("The server did not accept that key.") : error;
  });
  byId("play").focus();
  sessionStorage.setItem(KEY_STORAGE, key);
});

document.addEventListener("keydown", (event) => {
  const action = shortcutFor(event);
  if (!action) return;
  event.preventDefault();
  attempt(settled(action));
});
// Anywhere on the page: left to itself, the browser would leave for the file.
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  event.preventDefault();
  attempt(settled(() => openFile(event.dataTransfer.files[0])));
});
// A hidden tab is given no frames.
document.addEventListener("visibilitychange", () => document.hidden && player.pause());
addEventListener("beforeunload", (event) => (player.record.unsaved || editor.draft?.touched) && event.preventDefault());
addEventListener("pagehide", () => player.disconnect());
addEventListener("pageshow", () => setTimeout(render)); // after the browser has restored the menus

await attempt(() => useKey(sessionStorage.getItem(KEY_STORAGE)));
