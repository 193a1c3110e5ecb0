// What needs the user's attention. It floats at the top of the screen, so it is always in view and
// moves nothing.

import { byId, setText } from "./dom.js";
import { KeepsightError } from "./keepsight.js";

export function report(error) {
  if (error.code === "unauthorized") return askForKey();
  show("error", explain(error));
}

export const clearError = () => show("error", "");

/** The error that playing is trying to outlast, or null. */
export function showTrouble(error) {
  show("trouble", error ? `${explain(error)} Tracking will carry on by itself when it can.` : "");
}

/** Whether the user lets work that was not downloaded go. */
export function confirmDiscard() {
  const dialog = byId("discard");
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "discard")));
}

function askForKey() {
  byId("key-form").hidden = false;
  byId("key").select();
}

function explain(error) {
  if (error.code === "disconnected") return "The server is not answering.";
  return error instanceof KeepsightError ? `The server refused: ${error.message}.` : error.message;
}

function show(id, message) {
  byId(id).hidden = !message;
  setText(byId(id).firstElementChild, message);
}
