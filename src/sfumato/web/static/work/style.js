// The Style section of the Work page: the predicted kind, tradition and style, and the heat map for that style.

import { site } from "../api.js";
import { renderResource } from "../component.js";
import { renderToggle } from "../controls.js";
import { h } from "../dom.js";
import { formatLabel } from "../format.js";
import { clamp } from "../math.js";
import { renderHeatmapLegend, renderProbabilityBar, renderSection } from "../widgets.js";
import { describeRecordedValue, renderCorrectionButton } from "./sections.js";

const METADATA_LABELS = { date: "date", kind: "object type", place: "place" };
const MIN_WESTERN_LABELS = 3;
const MAX_WESTERN_LABELS = 6;

/** Renders the style prediction, and shows or hides its heat map in the viewer. */
export function renderStyleSection(component, context) {
  const { id, work, viewer } = context;
  const prediction = work.style;
  if (!prediction) {
    return h("p.soft", {}, "Its style and look-alikes will show once it has been analysed.");
  }
  const { style: topStyle, by_look: imageOnlyLabel } = prediction;
  const category = formatLabel([prediction.tradition.label, prediction.kind.label].filter(Boolean).join(" "));
  const visibleLabels = selectVisibleLabels(prediction);
  const { showHeatmap } = component.state;
  const heatmap =
    topStyle && showHeatmap
      ? component.fetchResourceOnce("heat", { first: id, label: topStyle, crop: work.crop ?? "" })
      : null;
  viewer.setOverlay(heatmap?.value?.pictures[0]);
  return renderSection(
    "Style",
    renderCorrectionButton(context, "style"),
    h(
      "p",
      {},
      h("b", {}, `${category}. `),
      !topStyle && "None of the styles that Sfumato knows applies. ",
      describeRecordedValue(work, "style"),
    ),
    topStyle &&
      prediction.unfamiliar &&
      h("p.fault", {}, "This is unlike the paintings that Sfumato learned from, so its guess may mean little."),
    visibleLabels.map(({ label, provisional, probability }) =>
      renderProbabilityBar(provisional ? `${label} *` : label, probability),
    ),
    h(
      "p.small",
      {},
      describeInputs(prediction),
      imageOnlyLabel && imageOnlyLabel !== (topStyle ?? category) && ` By look alone: ${imageOnlyLabel}.`,
      visibleLabels.some(({ provisional }) => provisional) && " * Learned from few painters.",
    ),
    !site.published &&
      topStyle &&
      renderToggle(`Show what speaks for ${topStyle}`, showHeatmap, (isPressed) =>
        component.setState({ showHeatmap: isPressed }),
      ),
    heatmap &&
      renderResource(heatmap, () => renderHeatmapLegend(`the case for ${topStyle}`), "Hiding each part in turn…"),
  );
}

/** Returns no label if no style applies, one for a non-Western work, and otherwise about as many as are likely. */
function selectVisibleLabels({ style, tradition, labels, likely_set: predictionSet }) {
  if (!style) {
    return [];
  }
  if (tradition.label !== "Western") {
    return labels.slice(0, 1);
  }
  return labels.slice(0, clamp(predictionSet.length, MIN_WESTERN_LABELS, MAX_WESTERN_LABELS));
}

/** Returns a sentence that names the catalogue fields that the prediction used besides the image. */
function describeInputs({ uses: metadataFields = [] }) {
  if (metadataFields.length === 0) {
    return "Estimated from the look of the picture alone.";
  }
  const fieldList = new Intl.ListFormat("en-GB").format(metadataFields.map((field) => METADATA_LABELS[field]));
  return `Estimated from the look of the picture and its catalogued ${fieldList}.`;
}
