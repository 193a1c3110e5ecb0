// The picture of each lane, with its boxes over it.

import { Children, byId, colorOf, fromTemplate, percent } from "./dom.js";

const boxesOf = new WeakMap();
const stages = new Children(byId("stages"), (lane) => {
  const stage = fromTemplate("stage-template");
  stage.ariaLabel = `Video, tracked by ${lane.title}`;
  stage.dataset.tracker = lane.tracker;
  stage.querySelector(".stage-name").textContent = lane.title;
  boxesOf.set(stage, new Children(stage, () => fromTemplate("box-template")));
  return stage;
});

export function showStages({ lanes, frame: { picture } }, draft) {
  const { width, height } = picture;
  for (const [lane, stage] of stages.match(lanes)) {
    const canvas = stage.querySelector("canvas");
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    stage.style.setProperty("--aspect", width / height);
    canvas.getContext("2d", { alpha: false }).drawImage(picture, 0, 0);

    for (const [id, element] of boxesOf.get(stage).match(lane.targets.keys())) {
      const { box, status, confidence } = lane.targets.get(id);
      const reading = status === "tracking" ? percent(confidence) : status;
      element.firstElementChild.textContent = `${id} · ${reading}`;
      element.dataset.status = status;
      element.classList.toggle("near-top", box.y < 0.08 * height);
      element.classList.toggle("near-right", box.x > 0.75 * width);
      element.style.setProperty("--color", colorOf(id));
      place(element, box, picture);
    }

    const outline = stage.querySelector(".draft");
    outline.hidden = !draft;
    if (draft) place(outline, draft.box, picture);
  }
}

function place({ style }, box, frame) {
  style.left = `${(100 * box.x) / frame.width}%`;
  style.top = `${(100 * box.y) / frame.height}%`;
  style.width = `${(100 * box.width) / frame.width}%`;
  style.height = `${(100 * box.height) / frame.height}%`;
}
