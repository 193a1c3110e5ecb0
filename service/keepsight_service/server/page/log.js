// Every box that was shown, for download.

const HEADER = "seq,id,x,y,width,height,angle,confidence,status,time,tracker,preset";

export class BoxLog {
  #rows = new Map();

  get empty() {
    return this.#rows.size === 0;
  }

  record({ number, time }, { tracker, preset, targets }) {
    for (const { id, box, angle, confidence, status } of targets.values()) {
      const values = [box.x, box.y, box.width, box.height, angle, confidence].map((value) => value.toFixed(3));
      const row = [number, id, ...values, status, time.toFixed(3), tracker, preset];
      // A correction replaces the row of the box that it corrects.
      this.#rows.set([number, id, tracker, preset].join(), row.join());
    }
  }

  download() {
    const csv = new Blob([[HEADER, ...this.#rows.values(), ""].join("\n")], { type: "text/csv" });
    const href = URL.createObjectURL(csv);
    Object.assign(document.createElement("a"), { href, download: "keepsight-boxes.csv" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }
}
