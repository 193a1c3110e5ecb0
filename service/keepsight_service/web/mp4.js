// The frames of an MP4 or QuickTime file, whole or fragmented (ISO/IEC 14496-12).

import { checkCount, decodable } from "./packets.js";

const NOT_KEY = 0x10000; // in a sample's flags
const ENABLED = 0x1; // in a track's

export async function mp4Frames(bytes) {
  const { moov, moofs, truncated } = await readTopLevel(bytes);
  const [video, sound] = ["vide", "soun"].map((handler) => readTrack(moov, moofs, handler));
  const clock = { ticks: 0 };
  const packets = tablePackets(video.table, clock);
  for (const traf of video.fragments) addFragment(packets, traf, video.defaults, clock);
  const frames = edited(decodable(packets), video.edits).map(({ time, key }) => ({ time: time / video.scale, key }));
  return { frames, start: sound ? startOf(sound) : Infinity, truncated };
}

function readTrack(moov, moofs, handler) {
  const traks = findAll(moov, "trak").filter((each) => typeAt(find(each, "mdia", "hdlr"), 8) === handler);
  const trak = traks.find((each) => find(each, "tkhd").getUint32(0) & ENABLED) ?? traks[0];
  if (!trak) return null;
  const [id, scale] = [afterDates(find(trak, "tkhd")), afterDates(find(trak, "mdia", "mdhd"))];
  const fragments = moofs.flatMap((moof) => findAll(moof, "traf")).filter((traf) => find(traf, "tfhd").getUint32(4) === id);
  const edits = readEdits(find(trak, "edts", "elst"), scale / afterDates(find(moov, "mvhd")));
  if (fragments.length && edits.length) edits.at(-1).length = Infinity; // it was written before them
  const defaults = findAll(find(moov, "mvex"), "trex").find((trex) => trex.getUint32(4) === id);
  return { scale, table: find(trak, "mdia", "minf", "stbl"), fragments, defaults, edits };
}

/** When a track begins, in seconds. */
function startOf({ scale, table, fragments, edits: [edit] }) {
  if (edit?.start < 0) return edit.length / scale;
  const tfdt = entries(find(table, "stts"), 8).length ? null : find(fragments[0], "tfdt");
  return tfdt ? integer(tfdt, 4, isWide(tfdt)) / scale : 0;
}

async function readTopLevel(bytes) {
  const found = { moofs: [], truncated: false };
  for (let start = 0; start + 8 <= bytes.size; ) {
    const { type, header, size } = boxAt(await bytes.view(start, 16), 0, bytes.size - start);
    if (size < header) break;
    if (start + size > bytes.size) {
      found.truncated = ["moof", "mdat"].includes(type); // anything else may be a maker's own trailer
      break;
    }
    if (type === "moov") found.moov = await copyOf(bytes, start + header, size - header);
    if (type === "moof") found.moofs.push(await copyOf(bytes, start + header, size - header));
    start += size;
  }
  return found;
}

/** A view would keep its whole window of the file in memory. */
async function copyOf(bytes, start, length) {
  const { buffer, byteOffset } = await bytes.view(start, length);
  return new DataView(buffer.slice(byteOffset, byteOffset + length));
}

function tablePackets(stbl, clock) {
  const offsets = expand(find(stbl, "ctts"));
  const stss = find(stbl, "stss");
  const keys = stss && new Set(entries(stss, 4).map((at) => stss.getUint32(at) - 1));
  return expand(find(stbl, "stts")).map((duration, index) => {
    const time = clock.ticks + (offsets[index] ?? 0);
    clock.ticks += duration;
    return { time, key: !keys?.size || keys.has(index) };
  });
}

function addFragment(packets, traf, trex, clock) {
  const tfhd = new Fields(find(traf, "tfhd"), 8);
  tfhd.read(0x1, 8); // where the data is
  tfhd.read(0x2); // its description
  const usualDuration = tfhd.read(0x8) ?? trex.getUint32(12);
  tfhd.read(0x10); // size
  const usualFlags = tfhd.read(0x20) ?? trex.getUint32(20);
  const tfdt = find(traf, "tfdt");
  if (tfdt) clock.ticks = integer(tfdt, 4, isWide(tfdt));
  for (const box of findAll(traf, "trun")) {
    const [trun, count] = [new Fields(box, 8), box.getUint32(4)];
    checkCount(packets.length + count);
    trun.read(0x1); // where the data is
    const firstFlags = trun.read(0x4);
    for (let index = 0; index < count; index++) {
      const duration = trun.read(0x100) ?? usualDuration;
      trun.read(0x200); // size
      const flags = trun.read(0x400) ?? (index === 0 ? firstFlags : undefined) ?? usualFlags;
      packets.push({ time: clock.ticks + (trun.read(0x800) ?? 0), key: !(flags & NOT_KEY) });
      clock.ticks += duration;
    }
  }
}

/** The stretches of the track that are shown, as `{start, length}` in its ticks. A pause starts at -1. */
function readEdits(elst, ticksPerMovieTick) {
  if (!elst) return [];
  const wide = isWide(elst);
  return entries(elst, wide ? 20 : 12).map((at) => ({
    length: Math.round(integer(elst, at, wide) * ticksPerMovieTick) || Infinity,
    start: integer(elst, at + (wide ? 8 : 4), wide),
  }));
}

function edited(packets, edits) {
  if (!edits.length) return packets;
  checkCount((packets.length * edits.length) / 100); // each edit is one pass
  const frames = [];
  let elapsed = 0;
  for (const { start, length } of edits) {
    const shown = start < 0 ? [] : packets.filter(({ time }) => time >= start && time < start + length);
    // As FFmpeg does, an edit that starts between two frames is moved up to the later one.
    const first = shown.reduce((earliest, { time }) => Math.min(earliest, time), Infinity);
    for (const { time, key } of shown) frames.push({ time: elapsed + time - first, key });
    checkCount(frames.length);
    if (length < Infinity) elapsed += length;
  }
  return frames;
}

/** The fields of a box that are there only if its flags say so. */
class Fields {
  constructor(box, at) {
    Object.assign(this, { box, at });
  }

  read(flag, size = 4) {
    if (!(this.box.getUint32(0) & flag)) return undefined;
    this.at += size;
    return this.box.getInt32(this.at - size);
  }
}

/** The values of a table of `count, value` pairs. */
function expand(table) {
  const values = [];
  for (const at of table ? entries(table, 8) : []) {
    checkCount(values.length + table.getUint32(at));
    for (let count = table.getUint32(at); count > 0; count--) values.push(table.getInt32(at + 4));
  }
  return values;
}

/** Where each entry of a table starts. */
function entries(table, size) {
  const length = Math.min(table.getUint32(4), (table.byteLength - 8) / size);
  return Array.from({ length }, (_, index) => 8 + size * index);
}

function findAll(parent, wanted) {
  const found = [];
  for (let at = 0; parent && at + 8 <= parent.byteLength; ) {
    const { type, header, size } = boxAt(parent, at, parent.byteLength - at);
    if (size < header) break;
    if (type === wanted) found.push(new DataView(parent.buffer, parent.byteOffset + at + header, size - header));
    at += size;
  }
  return found;
}

function boxAt(view, at, rest) {
  const size = view.getUint32(at);
  const type = typeAt(view, at + 4);
  return size === 1 ? { type, header: 16, size: integer(view, at + 8, true) } : { type, header: 8, size: size || rest };
}

const find = (box, ...path) => path.reduce((parent, type) => findAll(parent, type)[0], box);
const typeAt = (view, at) => String.fromCharCode(...new Uint8Array(view.buffer, view.byteOffset + at, 4));
const isWide = (box) => box.getUint8(0) === 1;
const integer = (view, at, wide) => (wide ? Number(view.getBigInt64(at)) : view.getInt32(at));
/** The field after a header's two dates: a time scale, or a track's id. */
const afterDates = (box) => box.getUint32(isWide(box) ? 20 : 12);
