// Drawing a box, by pointer or by keyboard.

const SMALLEST_DRAG = 6; // screen pixels; anything less is a stray click
const SMALLEST_BOX = 4; // frame pixels
const CORRECTING_OVERLAP = 0.3; // a box drawn this much over another corrects it
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export class Editor {
  /** The box being drawn, as `{id, box}`, with a null id for a new target. */
  draft = null;
  #stages;
  #player;
  #onChange;

  constructor(stages, player, onChange) {
    this.#stages = stages;
    this.#player = player;
    this.#onChange = onChange;
    stages.addEventListener("pointerdown", (event) => this.#drag(event));
    stages.addEventListener("keydown", (event) => this.#press(event));
  }

  /** Offer a box to adjust: that of a target, or a new one in the middle of the picture. */
  async begin(id = null) {
    await this.#player.pause();
    const { width, height } = this.#player.frame.picture;
    const side = Math.round(Math.min(width, height) / 5);
    const middle = { x: (width - side) / 2, y: (height - side) / 2, width: side, height: side };
    this.#setDraft({ id, box: this.#player.targets.get(id)?.box ?? middle });
    this.#stages.firstElementChild.focus();
  }

  /** Make the draft, if there is one, a target. */
  async confirm() {
    await this.#player.pause();
    if (this.draft) this.#player.edit(this.draft.id, this.draft.box);
    this.cancel();
  }

  cancel() {
    this.#setDraft(null);
  }

  #setDraft(draft) {
    this.draft = draft;
    this.#onChange();
  }

  #drag(down) {
    const stage = down.target.closest(".stage");
    if (!stage || down.button !== 0 || !down.isPrimary) return;
    const wasPlaying = this.#player.playing;
    this.#player.pause();
    stage.setPointerCapture(down.pointerId);
    const lane = this.#player.lanes.find(({ tracker }) => tracker === stage.dataset.tracker);
    const { width, height } = this.#player.frame.picture;
    const inFrame = ({ clientX, clientY }) => {
      const area = stage.getBoundingClientRect();
      return {
        x: width * clamp((clientX - area.left) / area.width, 0, 1),
        y: height * clamp((clientY - area.top) / area.height, 0, 1),
      };
    };
    const start = inFrame(down);
    const boxTo = (event) => between(start, inFrame(event));
    const before = this.draft;
    const ended = new AbortController();
    const on = (type, handle) =>
      stage.addEventListener(type, (event) => event.isPrimary && handle(event), { signal: ended.signal });

    on("pointermove", (event) => this.#setDraft({ id: before?.id, box: boxTo(event) }));
    on("pointercancel", () => {
      ended.abort();
      this.#setDraft(before);
    });
    on("pointerup", async (event) => {
      ended.abort();
      const box = boxTo(event);
      const dragged = Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY);
      if (dragged < SMALLEST_DRAG || Math.min(box.width, box.height) < SMALLEST_BOX) return this.#setDraft(before);
      this.draft = { id: before ? before.id : mostOverlapped(box, lane.targets), box };
      await this.confirm();
      if (wasPlaying) this.#player.play();
    });
  }

  #press(event) {
    if (event.key === "Enter") this.draft ? this.confirm() : this.begin();
    else if (event.key === "Escape") this.cancel();
    else if (this.draft && event.key in ARROWS) this.#nudge(ARROWS[event.key], event.shiftKey);
    else return;
    event.preventDefault();
  }

  #nudge([right, down], resize) {
    const frame = this.#player.frame.picture;
    const step = Math.max(1, Math.round(frame.width / 200));
    let { x, y, width, height } = this.draft.box;
    if (resize) {
      width = clamp(width + right * step, SMALLEST_BOX, frame.width - x);
      height = clamp(height + down * step, SMALLEST_BOX, frame.height - y);
    } else {
      x = clamp(x + right * step, 0, frame.width - width);
      y = clamp(y + down * step, 0, frame.height - height);
    }
    this.#setDraft({ ...this.draft, box: { x, y, width, height } });
  }
}

const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

function between(a, b) {
  return { x: Math.min(a.x, b.x), y: Math.min(a.y, b.y), width: Math.abs(a.x - b.x), height: Math.abs(a.y - b.y) };
}

function mostOverlapped(box, targets) {
  const scored = [...targets.values()].map((target) => ({ id: target.id, score: overlap(box, target.box) }));
  const [best] = scored.sort((a, b) => b.score - a.score);
  return best?.score >= CORRECTING_OVERLAP ? best.id : null;
}

/** Intersection over union. */
function overlap(a, b) {
  const width = Math.min(a.x + a.width, b.x + b.width) - Math.max(a.x, b.x);
  const height = Math.min(a.y + a.height, b.y + b.height) - Math.max(a.y, b.y);
  const shared = Math.max(0, width) * Math.max(0, height);
  return shared / (a.width * a.height + b.width * b.height - shared);
}
