// An entry's neighbours as an SVG: a star layout up to MAX_STAR_NEIGHBOURS, otherwise a tree, so that labels never
// overlap.

import { getLifecycleLabels, renderLifecycleBadges } from "rickhouse/components.js";
import { createElement, createSvgElement } from "rickhouse/dom.js";
import { buildEntryHref } from "rickhouse/navigation.js";
import { formatCount, formatIdentifier, formatTitle } from "rickhouse/text.js";

const GRAPH_WIDTH = 380;
const MAX_STAR_NEIGHBOURS = 6;
const STAR_RADIUS = 104;
const LABEL_LINE_HEIGHT = 18;
const TREE_ROW_HEIGHT = 28;

export function renderRelationGraph(neighbours) {
  const { top, bottom, shapes } =
    neighbours.length <= MAX_STAR_NEIGHBOURS ? buildStarLayout(neighbours) : buildTreeLayout(neighbours);
  const arrow = createSvgElement(
    "marker",
    {
      id: "arrow",
      viewBox: "0 0 8 8",
      refX: 7,
      refY: 4,
      markerWidth: 6,
      markerHeight: 6,
      orient: "auto-start-reverse",
    },
    createSvgElement("path", { d: "M0 0L8 4L0 8Z" }),
  );
  return createElement(
    "div",
    { class: "graph" },
    createSvgElement(
      "svg",
      {
        viewBox: `0 ${top} ${GRAPH_WIDTH} ${bottom - top}`,
        role: "group",
        "aria-label": `Graph of ${formatCount(neighbours.length, "linked entry", "linked entries")}`,
      },
      arrow,
      shapes,
    ),
  );
}

/** Positions the entry at y = 0, with one arc of neighbours above it and one below. */
function buildStarLayout(neighbours) {
  const centre = { x: GRAPH_WIDTH / 2, y: 0 };
  const upperArcCount = neighbours.length <= 2 ? neighbours.length : Math.ceil(neighbours.length / 2);
  const arcs = [neighbours.slice(0, upperArcCount), neighbours.slice(upperArcCount)];
  const lineCount = upperArcCount > 2 ? 3 : 2;
  const height = lineCount * LABEL_LINE_HEIGHT;
  const edgesAndNodes = arcs.map((arc, isBelow) =>
    arc.map((neighbour, index) => {
      const width = GRAPH_WIDTH / arc.length;
      const x = width * (index + 0.5);
      const y = (isBelow ? 1 : -1) * (STAR_RADIUS - Math.abs(x - centre.x) / 6);
      const box = { x: x - width / 2 + 4, y: isBelow ? y + 11 : y - 11 - height, width: width - 8, height };
      return [
        renderStarEdge(centre, { x, y }, neighbour),
        renderNeighbourNode(neighbour, { x, y }, box, `${isBelow ? "below" : "above"} lines-${lineCount}`),
      ];
    }),
  );
  const extent = STAR_RADIUS + height + 12;
  return { top: -extent, bottom: arcs[1].length ? extent : 26, shapes: [edgesAndNodes, renderRootNode(centre)] };
}

function renderStarEdge(from, to, neighbour) {
  const length = Math.hypot(to.x - from.x, to.y - from.y);
  const getPointAt = (distance) => ({
    x: from.x + ((to.x - from.x) * distance) / length,
    y: from.y + ((to.y - from.y) * distance) / length,
  });
  const [start, middle, end] = [getPointAt(22), getPointAt(length * 0.58), getPointAt(length - 10)];
  return [
    createSvgElement("path", {
      class: "edge",
      d: `M${start.x} ${start.y}L${end.x} ${end.y}`,
      "marker-start": neighbour.isSource && "url(#arrow)",
      "marker-end": neighbour.isTarget && "url(#arrow)",
    }),
    createSvgElement(
      "text",
      { class: "relation-label centred", "aria-hidden": "true", ...middle },
      formatEdgeLabel(neighbour.relations),
    ),
  ];
}

function formatEdgeLabel([first, ...others]) {
  if (!others.length) return first.relationLabel;
  const isReciprocal = others.every((relation) => relation.relation_type === first.relation_type);
  return isReciprocal ? `mutual ${formatIdentifier(first.relation_type)}` : `${first.relationLabel} +${others.length}`;
}

/** Builds one branch per relation label, and one row per neighbour in that branch. */
function buildTreeLayout(neighbours) {
  const [trunkX, branchX, leafX] = [20, 46, 74];
  const buildElbowPath = (fromX, fromY, toX, toY) => `M${fromX} ${fromY}V${toY - 12}q0 12 12 12H${toX}`;
  const [edges, shapes] = [[], []];
  let y = 6;
  for (const relationLabel of new Set(neighbours.map((neighbour) => neighbour.relationLabel))) {
    const branch = neighbours.filter((neighbour) => neighbour.relationLabel === relationLabel);
    branch.sort((left, right) => formatTitle(left).localeCompare(formatTitle(right), undefined, { numeric: true }));
    const branchY = (y += TREE_ROW_HEIGHT);
    edges.push(buildElbowPath(trunkX, 0, branchX, branchY));
    shapes.push(
      createSvgElement("circle", { class: "branch", cx: branchX, cy: y, r: 3.5 }),
      createSvgElement("text", { class: "relation-label", x: branchX + 12, y }, `${relationLabel} · ${branch.length}`),
    );
    for (const neighbour of branch) {
      y += TREE_ROW_HEIGHT;
      const box = {
        x: leafX + 13,
        y: y - TREE_ROW_HEIGHT / 2,
        width: GRAPH_WIDTH - leafX - 16,
        height: TREE_ROW_HEIGHT,
      };
      edges.push(buildElbowPath(branchX, branchY, leafX, y));
      shapes.push(renderNeighbourNode(neighbour, { x: leafX, y }, box, "beside"));
    }
  }
  // A single path, since overlapping strokes of separate paths render darker.
  const edgePath = createSvgElement("path", { class: "edge", d: edges.join("") });
  const caption = createSvgElement("text", { class: "relation-label", x: trunkX + 26, y: 0 }, "This entry");
  return {
    top: -20,
    bottom: y + TREE_ROW_HEIGHT,
    shapes: [edgePath, shapes, renderRootNode({ x: trunkX, y: 0 }), caption],
  };
}

function renderRootNode({ x, y }) {
  return createSvgElement(
    "g",
    { class: "root" },
    createSvgElement("title", {}, "This entry"),
    createSvgElement("circle", { cx: x, cy: y, r: 17 }),
    createSvgElement("circle", { cx: x, cy: y, r: 10 }),
  );
}

/** The label is HTML in a `foreignObject`, so the browser wraps and truncates it in any writing system. */
function renderNeighbourNode(neighbour, { x, y }, box, placement) {
  const details = [formatTitle(neighbour), ...getLifecycleLabels(neighbour)].join(", ");
  const description = `${neighbour.relationLabel}: ${details}`;
  return createSvgElement(
    "a",
    { href: buildEntryHref(neighbour.id), "aria-label": description },
    createSvgElement("title", {}, description),
    createSvgElement("circle", { cx: x, cy: y, r: 6.5 }),
    createSvgElement(
      "foreignObject",
      box,
      createElement(
        "div",
        { class: `label ${placement}` },
        createElement("span", { dir: "auto" }, renderLifecycleBadges(neighbour), formatTitle(neighbour)),
      ),
    ),
  );
}
