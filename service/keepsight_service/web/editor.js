// Drawing a box, by pointer or by keyboard. Where a box could be a correction or a new target, the
// user is asked: no overlap tells a neighbour from a better fit.

import { between, clamp, moved, overlap } from "./boxes.js";
import { byId } from "./dom.js";
import { isTracking } from "./track.js";

const SMALLEST_DRAG = 6; // screen pixels; anything less is a stray click
const SMALLEST_BOX = 4; // frame pixels
const MOST_CHOICES = 4;
const LARGE_STEP = 10;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/** How many steps an arrow key makes. */
export const stepsOf = ({ altKey, ctrlKey }) => (altKey || ctrlKey ? LARGE_STEP : 1);

export class Editor {
  /**
   * The box being drawn, or null: `{box, id, touched, choices}`. `id` is the target that it corrects,
   * null for a new one, and undefined until the user picks among `choices` or a new one.
   */
  draft = null;
  #drag = null; // while a pointer is down, a function that ends the drag
  #resume = false;
  #player;
  #onChange;

  constructor(player, onChange) {
    this.#player = player;
    this.#onChange = onChange;
    byId("stages").addEventListener("pointerdown", (event) => this.#startDrag(event));
    document.addEventListener("keydown", (event) => this.#press(event));
  }

  get dragging() {
    return this.#drag !== null;
  }

  /** Offer a box to adjust: that of a target, or a new one in the middle of the picture. */
  async offer(id = null) {
    await this.#player.pause();
    const { record, frame, lanes } = this.#player;
    const { width, height } = frame.picture;
    const side = Math.max(SMALLEST_BOX, Math.round(Math.min(width, height) / 5));
    const middle = { x: (width - side) / 2, y: (height - side) / 2, width: side, height: side };
    const row = id && record.track(id, lanes[0].tracker).at(frame.number);
    this.#setDraft({ id, box: row?.box ?? middle, touched: false });
    focusStage();
  }

  /** Make the draft a correction of this target, or a new one if `id` is null. */
  keep(id = this.draft.id) {
    if (id === undefined) return this.#ask();
    const { box } = this.draft;
    this.draft = null;
    this.#player.edit((record, frame) => record.draw(id, frame, box));
    this.#finish();
  }

  cancel() {
    this.#setDraft(null);
    this.#finish();
  }

  /** Before doing something else: keep a draft that was worked on. False if a question is open. */
  settle() {
    this.#drag?.();
    this.#resume = false;
    if (this.draft?.touched) this.keep();
    else if (this.draft) this.cancel();
    return this.draft === null;
  }

  #finish() {
    if (byId("prompt").contains(document.activeElement) || document.activeElement === document.body) focusStage();
    if (this.#resume) this.#player.play();
    this.#resume = false;
  }

  #ask() {
    byId("prompt").querySelector("button:not([hidden])").focus();
  }

  #setDraft(draft) {
    this.draft = draft;
    this.#onChange();
  }

  /** The targets that a box may be meant for: those that it touches, and those not in plain view. */
  #choicesFor(box) {
    const { record, frame } = this.#player;
    const scored = record.tracks.flatMap(({ id, track }) => {
      const row = track.at(frame.number);
      const score = row ? overlap(box, row.box) : 0;
      const missing = row ? !isTracking(row) : !track.endedBefore(frame.number);
      return score > 0 || missing ? [{ id, score }] : [];
    });
    return [...new Set(scored.sort((a, b) => b.score - a.score).map(({ id }) => id))].slice(0, MOST_CHOICES);
  }

  #startDrag(down) {
    const stage = down.target.closest(".stage");
    if (!stage || down.button !== 0 || !down.isPrimary || this.dragging) return;
    const before = this.draft;
    const moving = down.target.matches(".grip");
    const ended = new AbortController();
    this.#drag = () => {
      ended.abort();
      this.#drag = null;
      this.#setDraft(before);
      if (!before) this.#finish();
    };
    this.#resume ||= this.#player.playing;
    this.#player.pause();
    stage.setPointerCapture(down.pointerId);

    const { width, height } = this.#player.frame.picture;
    const inFrame = ({ clientX, clientY }) => {
      const area = stage.getBoundingClientRect();
      return {
        x: width * clamp((clientX - area.left) / area.width, 0, 1),
        y: height * clamp((clientY - area.top) / area.height, 0, 1),
      };
    };
    const start = inFrame(down);
    const draftAt = (event) => {
      const end = inFrame(event);
      const box = moving ? moved(before.box, end.x - start.x, end.y - start.y, { width, height }) : between(start, end);
      return { ...before, box, touched: true };
    };
    const on = (type, handle) =>
      stage.addEventListener(type, (event) => event.isPrimary && handle(event), { signal: ended.signal });

    on("pointermove", (event) => this.#setDraft(draftAt(event)));
    on("pointercancel", () => this.#drag());
    on("pointerup", (event) => {
      const draft = draftAt(event);
      const stray = Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) < SMALLEST_DRAG;
      if (!moving && (stray || Math.min(draft.box.width, draft.box.height) < SMALLEST_BOX)) return this.#drag();
      ended.abort();
      this.#drag = null;
      if (moving) return this.#setDraft(draft);
      if (draft.id === undefined) draft.choices = this.#choicesFor(draft.box);
      this.#setDraft(draft);
      this.keep(draft.choices?.length === 0 ? null : draft.id);
    });
  }

  #press(event) {
    const onStage = event.target.matches(".stage");
    if (event.key === "Escape" && this.dragging) this.#drag();
    else if (event.key === "Escape" && this.draft) this.cancel();
    else if (this.dragging) return;
    else if (event.key === "Enter" && onStage && this.draft) this.keep();
    else if (event.key === "Enter" && onStage) this.offer();
    else if (event.key in ARROWS && this.draft && event.target.closest(".stage, #prompt")) this.#nudge(event);
    else return;
    event.preventDefault();
  }

  #nudge(event) {
    const frame = this.#player.frame.picture;
    const step = Math.max(1, Math.round(frame.width / 640)) * stepsOf(event);
    const [right, down] = ARROWS[event.key].map((sign) => sign * step);
    const { box } = this.draft;
    const resized = {
      ...box,
      width: clamp(box.width + right, SMALLEST_BOX, frame.width - box.x),
      height: clamp(box.height + down, SMALLEST_BOX, frame.height - box.y),
    };
    this.#setDraft({ ...this.draft, box: event.shiftKey ? resized : moved(box, right, down, frame), touched: true });
  }
}

export const focusStage = (options) => byId("stages").firstElementChild.focus(options);
