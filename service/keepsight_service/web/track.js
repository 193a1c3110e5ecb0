// One target's boxes through a video, as one tracker has them.
//
// A row is a target of a result, with its frame's `number` and `time`, the `tracker` and `preset`
// that made it, and:
//   drawn       the user gave this box
//   stale       an earlier edit outdates it, so playing through will replace it
//   pastDamage  the file's frames before it could not be decoded
//   anchor      `{number, box, confidence}` of a clear view, from which a tracker can learn the target
//   recent      a newer such view, on probation: confidence may stay high while a target starts to hide
// A row never changes. An edit gives a new Track, so that the old one can be kept for Undo.

const SURE = 0.8; // the least confidence that needs no second look
const CALM = 10; // frames without doubt, after which the next doubt is another one
const PROBATION = 30; // frames for which a target must stay clear after a view, for that to be the anchor
const CLEAR_MARGIN = 0.05; // a clear view's confidence is no further than this below the anchor's,
const MARGIN_GROWTH = 0.002; // and this for each frame since, as a target's look changes

export const isTracking = ({ status }) => status === "tracking";

export class Track {
  #rows; // by frame number, with holes
  #ends;
  #stretches;

  constructor(rows = [], ends = []) {
    this.#rows = rows;
    this.#ends = new Set(ends);
  }

  at(number) {
    return this.#rows[number];
  }

  get last() {
    return this.#rows.at(-1);
  }

  endsAt(number) {
    return this.#ends.has(number);
  }

  endedBefore(number) {
    return this.endsAt(this.#lastSettled(number - 1)?.number);
  }

  /** The row on which tracking stopped short of this frame, unless the target was ended there. */
  leftOffBefore(number) {
    const row = this.#lastSettled(number);
    return row?.number < number && !this.endsAt(row.number) ? row : undefined;
  }

  /** Whether frame `number`, which follows `row`, has yet to be tracked. */
  isDue(row, number) {
    if (!row || row.stale || this.endsAt(row.number)) return false;
    return !this.at(number) || this.at(number).stale === true;
  }

  /** Keep what a tracker found on the frame that follows `previous`. */
  extend(previous, found) {
    this.#stretches = undefined;
    return (this.#rows[found.number] = { ...found, ...viewsAfter(previous, found) });
  }

  withDrawn(given) {
    const { number, box } = given;
    const track = this.#outdating(number, this.#nextDrawn(number));
    const anchor = { number, box, confidence: 1 };
    track.#rows[number] = { ...given, angle: 0, confidence: 1, status: "tracking", drawn: true, anchor };
    return track;
  }

  outdatedAfter(number) {
    return this.#outdating(number, Infinity);
  }

  /** Without the boxes that follow this frame, up to the next that was drawn. */
  endedAt(number) {
    const until = this.#nextDrawn(number);
    const kept = (each) => each <= number || each >= until;
    const rows = [];
    this.#rows.forEach((row, each) => kept(each) && (rows[each] = row));
    return new Track(rows, [...this.#ends, number].filter(kept));
  }

  continuedAt(number) {
    return new Track(this.#rows.slice(), [...this.#ends].filter((end) => end !== number));
  }

  /** Runs of rows that are alike, as `{kind, first, last}`. Frames that a camera skipped do not break one. */
  get stretches() {
    if (this.#stretches) return this.#stretches;
    const stretches = [];
    this.#rows.forEach((row, number) => {
      const [kind, open] = [kindOf(row), stretches.at(-1)];
      if (open?.kind === kind && !row.drawn && !row.pastDamage) open.last = number;
      else stretches.push({ kind, first: number, last: number });
    });
    return (this.#stretches = stretches);
  }

  /** The first frame of each passage that deserves a look. One that flickers counts once. */
  get doubts() {
    const starts = [];
    let doubted = -Infinity;
    for (const { kind, first, last } of this.stretches) {
      if (kind === "tracking") continue;
      if (kind !== "drawn" && first - doubted > CALM) starts.push(first);
      doubted = kind === "drawn" ? -Infinity : last;
    }
    return starts;
  }

  #lastSettled(upTo) {
    let number = Math.min(upTo, this.#rows.length - 1);
    while (number >= 0 && (!this.at(number) || this.at(number).stale)) number--;
    return this.at(number);
  }

  #nextDrawn(after) {
    return this.#rows.find((row) => row?.drawn && row.number > after)?.number ?? Infinity;
  }

  #outdating(after, until) {
    const outdated = (row) => row.number > after && row.number < until && !row.drawn && !row.stale;
    return new Track(this.#rows.map((row) => (outdated(row) ? { ...row, stale: true } : row)), this.#ends);
  }
}

function viewsAfter({ anchor, recent }, found) {
  const { number, box, confidence } = found;
  const margin = CLEAR_MARGIN + MARGIN_GROWTH * (number - anchor.number);
  if (!isTracking(found) || confidence < anchor.confidence - margin) return { anchor };
  const view = { number, box, confidence };
  if (recent && number - recent.number >= PROBATION) return { anchor: recent, recent: view };
  return { anchor, recent: recent ?? view };
}

function kindOf(row) {
  if (row.drawn) return "drawn";
  if (row.stale) return "stale";
  return isTracking(row) && (row.confidence < SURE || row.pastDamage) ? "unsure" : row.status;
}
