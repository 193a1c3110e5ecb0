// All the work on one source: its targets, their boxes in each frame, and the edits that can be undone.

import { Track } from "./track.js";

const UNDO_DEPTH = 100;
const CSV_HEADER = "seq,id,x,y,width,height,angle,confidence,status,time,tracker,preset";

export class Record {
  /** `{trackers, preset}`: what tracks from here on. */
  setup;
  /** Edits, the latest last, as `{name, setup, targets}`. Each holds what it replaced. */
  undoable = [];
  redoable = [];
  #targets = new Map(); // id → {tracker: Track}
  #nextId = 1;
  #changed = false;

  constructor(setup) {
    this.setup = setup;
  }

  get ids() {
    return [...this.#targets.keys()].sort((a, b) => a - b);
  }

  /** Whether there are boxes that have not been downloaded. */
  get unsaved() {
    return this.#changed && this.#targets.size > 0;
  }

  track(id, tracker) {
    return this.#targets.get(id)[tracker];
  }

  /** Every `{id, tracker, track}`, in the order in which they are listed. */
  get tracks() {
    return this.ids.flatMap((id) => this.setup.trackers.map((tracker) => ({ id, tracker, track: this.track(id, tracker) })));
  }

  /** Correct a target on this frame, or add one when `id` is null. */
  draw(id, { number, time }, box) {
    const name = id ? `correct target ${id}` : `add target ${(id = String(this.#nextId++))}`;
    const { preset } = this.setup;
    this.#editTracks(name, id, (track, tracker) => track.withDrawn({ number, time, box, tracker, preset }));
  }

  end(id, number) {
    this.#editTracks(`end target ${id}`, id, (track) => track.endedAt(number));
  }

  continue(id, number) {
    this.#editTracks(`continue target ${id}`, id, (track) => track.continuedAt(number));
  }

  remove(id) {
    this.#edit({ name: `remove target ${id}`, setup: this.setup, targets: [[id, undefined]] });
  }

  /** Track otherwise after this frame. A tracker that was running keeps its own boxes; a new one inherits. */
  useSetup(setup, number) {
    const carryOver = (tracks) => (tracker) => {
      if (tracks[tracker] && setup.preset === this.setup.preset) return tracks[tracker];
      return (tracks[tracker] ?? tracks[this.setup.trackers[0]]).outdatedAfter(number);
    };
    const targets = [...this.#targets].map(([id, tracks]) => [id, byTracker(setup, carryOver(tracks))]);
    this.#edit({ name: "change tracker", setup, targets });
  }

  /** Keep what a tracker found, and return its row. */
  extend(track, previous, found) {
    this.#changed = true;
    return track.extend(previous, found);
  }

  undo() {
    if (this.undoable.length) this.redoable.push(this.#swap(this.undoable.pop()));
  }

  redo() {
    if (this.redoable.length) this.undoable.push(this.#swap(this.redoable.pop()));
  }

  /** Those of every track, in order. */
  get doubts() {
    return this.tracks.flatMap(({ track }) => track.doubts).sort((a, b) => a - b);
  }

  /** The frames from which a target may have to be learned again, now or after an Undo. */
  get anchors() {
    const replaced = [...this.undoable, ...this.redoable].flatMap(({ targets }) => targets);
    const tracks = [...this.#targets, ...replaced].flatMap(([, each]) => Object.values(each ?? {}));
    return new Set(tracks.flatMap(({ last }) => [last.anchor.number, last.recent?.number]));
  }

  /** The record as CSV, after which it counts as saved. */
  save() {
    const { tracks } = this;
    const count = Math.max(...tracks.map(({ track }) => track.last.number + 1));
    const lines = [CSV_HEADER];
    for (let number = 0; number < count; number++) {
      const rows = tracks.filter(({ track }) => track.at(number));
      // Trackers that share a box from before they ran side by side give it once.
      lines.push(...new Set(rows.map(({ id, track }) => csvLine(id, track.at(number)))));
    }
    this.#changed = false;
    return `${lines.join("\n")}\n`;
  }

  #editTracks(name, id, change) {
    const tracks = byTracker(this.setup, (tracker) => change(this.#targets.get(id)?.[tracker] ?? new Track(), tracker));
    this.#edit({ name, setup: this.setup, targets: [[id, tracks]] });
  }

  #edit(edit) {
    this.undoable = [...this.undoable, this.#swap(edit)].slice(-UNDO_DEPTH);
    this.redoable = [];
  }

  /** Apply an edit, and return its opposite. Other targets keep what was tracked since. */
  #swap({ name, setup, targets }) {
    const opposite = { name, setup: this.setup, targets: targets.map(([id]) => [id, this.#targets.get(id)]) };
    for (const [id, tracks] of targets) {
      if (tracks) this.#targets.set(id, tracks);
      else this.#targets.delete(id);
    }
    this.setup = setup;
    this.#changed = true;
    return opposite;
  }
}

const byTracker = ({ trackers }, make) => Object.fromEntries(trackers.map((tracker) => [tracker, make(tracker)]));

function csvLine(id, { number, box, angle, confidence, status, time, tracker, preset }) {
  const values = [box.x, box.y, box.width, box.height, angle, confidence].map((value) => value.toFixed(3));
  return [number, id, ...values, status, time.toFixed(6), tracker, preset].join();
}
