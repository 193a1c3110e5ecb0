// The picture of each lane, with the recorded boxes over it.

import { Children, TITLES, byId, colorOf, fromTemplate, percent, setText } from "./dom.js";

const boxesOf = new WeakMap();
const pictureOn = new WeakMap();
const stages = new Children(byId("stages"), (tracker) => {
  const stage = fromTemplate("stage-template");
  stage.ariaLabel = `Video, tracked by ${TITLES[tracker]}`;
  stage.dataset.tracker = tracker;
  stage.querySelector(".stage-name").textContent = TITLES[tracker];
  boxesOf.set(stage, new Children(stage, () => fromTemplate("box-template")));
  return stage;
});

export function showStages({ record, frame: { picture, number } }, draft) {
  const { width, height } = picture;
  for (const [tracker, stage] of stages.match(record.setup.trackers)) {
    if (pictureOn.get(stage) !== picture) paint(stage, picture);

    const rowOf = (id) => record.track(id, tracker).at(number);
    for (const [id, element] of boxesOf.get(stage).match(record.ids.filter(rowOf))) {
      const { box, status, confidence, drawn } = rowOf(id);
      const reading = drawn ? "drawn" : status === "tracking" ? percent(confidence) : status;
      setText(element.firstElementChild, `${id} · ${reading}`);
      Object.assign(element.dataset, { id, status });
      element.classList.toggle("near-top", box.y < 0.08 * height);
      element.classList.toggle("near-right", box.x > 0.75 * width);
      element.style.setProperty("--color", colorOf(id));
      place(element, box, picture);
    }

    const outline = stage.querySelector(".draft");
    outline.hidden = !draft;
    outline.classList.toggle("correction", Boolean(draft?.id));
    if (draft) place(outline, draft.box, picture);
  }
}

function paint(stage, picture) {
  const { width, height } = picture;
  const canvas = stage.querySelector("canvas");
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  stage.style.setProperty("--aspect", width / height);
  canvas.getContext("2d", { alpha: false }).drawImage(picture, 0, 0);
  pictureOn.set(stage, picture);
}

function place({ style }, box, frame) {
  style.left = `${(100 * box.x) / frame.width}%`;
  style.top = `${(100 * box.y) / frame.height}%`;
  style.width = `${(100 * box.width) / frame.width}%`;
  style.height = `${(100 * box.height) / frame.height}%`;
}
