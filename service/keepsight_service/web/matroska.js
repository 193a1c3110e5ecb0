// The frames of a Matroska or WebM file (RFC 9559). Only key frames are indexed, so every block is visited.

import { checkCount, decodable } from "./packets.js";

const ID = {
  segment: 0x18538067, info: 0x1549a966, timestampScale: 0x2ad7b1,
  tracks: 0x1654ae6b, trackEntry: 0xae, trackNumber: 0xd7, trackType: 0x83, codec: 0x86,
  cluster: 0x1f43b675, timestamp: 0xe7, simpleBlock: 0xa3, blockGroup: 0xa0, block: 0xa1, reference: 0xfb,
};
// These are entered whatever their size, which a live recording leaves unknown.
const PARENTS = [ID.segment, ID.info, ID.tracks, ID.trackEntry, ID.cluster, ID.blockGroup];
const VIDEO = 1;
const [KEY, VP8_SHOWN] = [0x80, 0x10];

export async function matroskaFrames(bytes) {
  const tracks = [];
  const packets = [];
  let [nanoseconds, clusterTime, earliest, truncated] = [1e6, 0, Infinity, false];
  let video, group;
  for (let start = 0; start < bytes.size; ) {
    const view = await bytes.view(start, 32);
    const { id, header, size } = elementAt(view);
    if (!id) break;
    truncated ||= size !== undefined && start + header + size > bytes.size;
    if (PARENTS.includes(id)) {
      if (id === ID.trackEntry) tracks.push({});
      if (id === ID.blockGroup) group = { key: true };
      start += header;
      continue;
    }
    if (size === undefined || start + header + size > bytes.size) break;
    if (id === ID.timestampScale) nanoseconds = unsigned(view, header, size);
    if (id === ID.trackNumber) tracks.at(-1).number = unsigned(view, header, size);
    if (id === ID.trackType) tracks.at(-1).type = unsigned(view, header, size);
    if (id === ID.codec) tracks.at(-1).codec = new TextDecoder().decode(await bytes.view(start + header, size));
    if (id === ID.timestamp) clusterTime = unsigned(view, header, size);
    if (id === ID.reference && group) group.key = false;
    if (id === ID.simpleBlock || id === ID.block) {
      video ??= tracks.find(({ type }) => type === VIDEO);
      const track = variableInteger(view, header);
      const at = header + track.width;
      const time = ((clusterTime + view.getInt16(at)) * nanoseconds) / 1e9;
      earliest = Math.min(earliest, time);
      // VP8 stores a reference picture that is never shown as a block of its own.
      if (track.value === video.number && (video.codec !== "V_VP8" || view.getUint8(at + 3) & VP8_SHOWN)) {
        const packet = id === ID.block ? group : { key: Boolean(view.getUint8(at + 2) & KEY) };
        checkCount(packets.push(Object.assign(packet, { time })));
      }
    }
    start += header + size;
  }
  return { frames: decodable(packets), start: earliest, truncated };
}

/** No id if the bytes run out or are no element. */
function elementAt(view) {
  const id = variableInteger(view, 0);
  const size = id && variableInteger(view, id.width);
  return size ? { id: unsigned(view, 0, id.width), header: id.width + size.width, size: size.value } : {};
}

/** Its leading zeros give its width. A value of all ones means unknown. */
function variableInteger(view, at) {
  const width = at < view.byteLength ? Math.clz32(view.getUint8(at)) - 23 : Infinity;
  if (width > 8 || at + width > view.byteLength) return null;
  const mask = 0xff >> width;
  const [top, rest] = [view.getUint8(at) & mask, unsigned(view, at + 1, width - 1)];
  const unknown = top === mask && rest >= 256 ** (width - 1) - 1;
  return { width, value: unknown ? undefined : top * 256 ** (width - 1) + rest };
}

function unsigned(view, at, size) {
  let value = 0;
  for (let index = 0; index < size; index++) value = 256 * value + view.getUint8(at + index);
  return value;
}
