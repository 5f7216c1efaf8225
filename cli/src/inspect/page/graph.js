// The views of one graph. A step is an input or a layer, with the tensor that it gives.

const MOST_DRAWN_STEPS = 5000;
const FAMILIES = [
  ["var(--filter)", "convolution and matrix product", /Conv|Dense|MatMul/],
  ["var(--reduction)", "pooling and reduction", /Pool|Reduce|Sum|Softmax|ArgMax/],
  ["var(--movement)", "data movement", /Reshape|Transpose|Slice|Concat|Pad|Gather|Interpolate|Bilinear/],
  ["var(--edge)", "input", /^Input/],
  ["var(--elementwise)", "element by element", /./],
];

function stepsOf(graph) {
  const inputs = graph.inputs.map((output, i) => ({ operator: `Input ${i}`, details: "", inputs: [], output }));
  return [...inputs, ...graph.layers.map((layer, index) => ({ ...layer, index }))].map((step) => {
    const title = `${step.operator} ${step.details}`.trim();
    const lines = [step.index == null ? title : `Layer ${step.index}: ${title}`, step.output.name];
    lines.push(
      `${typeOf(step.output)}, ${size(step.output.bytes)} at arena offset ${grouped(step.output.arena.offset)}`,
    );
    if (step.macs) lines.push(`${grouped(step.macs)} MACs, ${rounded((100 * step.macs) / graph.macs)}% of all`);
    if (step.weight_bytes) lines.push(`${size(step.weight_bytes)} of weights`);
    if (step.live_bytes) lines.push(`${size(step.live_bytes)} of RAM live`);
    const [color] = FAMILIES.find(([, , pattern]) => pattern.test(step.operator));
    const marks = { "data-tensor": step.output.id, "data-tip": lines.filter(Boolean).join("\n") };
    return { ...step, title, color, marks };
  });
}

// One row for each step, in the order of running. A wire that skips rows takes a lane on the left, short ones inmost.
function diagram(graph, steps) {
  const [WIDTH, HEIGHT, PITCH, LANE] = [300, 38, 52, 11];
  const first = steps[0]?.output.id;
  const readers = steps.map(() => []);
  steps.forEach((step, row) => step.inputs.forEach((id) => readers[id - first]?.push(row)));
  const skips = readers.map((rows, from) => ({ from, rows: rows.filter((row) => row > from + 1) }));
  const span = (skip) => skip.rows.at(-1) - skip.from;
  const lanes = [];
  for (const skip of skips.filter((skip) => skip.rows.length).sort((a, b) => span(a) - span(b))) {
    const isClear = (other) => other.from >= skip.rows.at(-1) || skip.from >= other.rows.at(-1);
    (lanes.find((lane) => lane.every(isClear)) ?? lanes[lanes.push([]) - 1]).push(skip);
  }

  const left = 12 + (lanes.length ? (lanes.length + 1) * LANE : 0);
  const top = (row) => 2 + row * PITCH;
  const wires = readers.map((rows, from) =>
    rows.includes(from + 1) ? `M${left + WIDTH / 2} ${top(from) + HEIGHT}V${top(from + 1)}m-4 -5l4 5l4 -5` : "",
  );
  lanes.forEach((lane, i) =>
    lane.forEach(({ from, rows }) =>
      rows.forEach((to) => {
        const x = left - (i + 2) * LANE;
        wires.push(`M${left} ${top(from) + 27}H${x + 6}q-6 0 -6 6V${top(to) + 5}q0 6 6 6H${left}m-5 -4l5 4l-5 4`);
      }),
    ),
  );
  const nodes = steps.map((step, row) => {
    const roles = graph.outputs.flatMap((output, i) => (output.id === step.output.id ? [`output ${i}`] : []));
    const aside = (y, text) => make("text", { x: WIDTH - 10, y, class: "faint", "text-anchor": "end" }, text);
    return make(
      "g",
      {
        ...step.marks,
        class: step.is_view ? "node view" : "node",
        style: tinted(step.color),
        transform: `translate(${left} ${top(row)})`,
      },
      make("rect", { width: WIDTH, height: HEIGHT, rx: 6 }),
      make("text", { x: 10, y: 16, "font-weight": 600 }, shortened(step.title, 34)),
      make("text", { x: 10, y: 31, class: "faint" }, shortened([typeOf(step.output), ...roles].join("  →  "), 38)),
      aside(16, step.index),
      aside(31, step.macs ? `${amount(step.macs)} MACs` : ""),
    );
  });
  const size = { width: left + WIDTH + 12, height: top(steps.length) - 10, role: "img", "aria-label": "The graph" };
  return make("div", { class: "scroll" }, make("svg", size, make("path", { class: "wire", d: wires.join("") }), nodes));
}

// A chart with the layers along the bottom. `marks` is given the functions from layer and value to position.
function layerChart({ name, layers, peak, height, label, base }, marks) {
  const [WIDTH, LEFT, TOP, BOTTOM] = [1320, 70, 10, 22];
  const x = (layer) => LEFT + ((WIDTH - LEFT - 4) * layer) / Math.max(layers, 1);
  const y = (value) => TOP + (height - TOP - BOTTOM) * (1 - value / Math.max(peak, 1));
  const ticks = (end, most, base) => {
    const power = base ** Math.max(0, Math.floor(Math.log(end / most) / Math.log(base)));
    const step = [1, 2, base === 2 ? 4 : 5, 10].map((factor) => factor * power).find((step) => step * most >= end);
    return Array.from({ length: Math.floor(end / step) + 1 }, (_, i) => i * step);
  };
  return make(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${height}`, role: "img", "aria-label": name },
    ticks(peak, height / 36, base).map((value) => [
      make("line", { class: "rule", x1: LEFT, x2: WIDTH, y1: y(value), y2: y(value) }),
      make("text", { class: "faint", x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, label(value)),
    ]),
    make("text", { class: "faint", x: LEFT - 8, y: height - 4, "text-anchor": "end" }, "layer"),
    ticks(Math.max(layers - 1, 0), 24, 10).map((layer) =>
      make("text", { class: "faint", x: x(layer + 0.5), y: height - 4, "text-anchor": "middle" }, layer),
    ),
    marks(x, y),
  );
}

function arenaChart(graph, steps) {
  const layers = graph.layers.length;
  const firstLayerId = steps[0]?.output.id + graph.inputs.length;
  return layerChart(
    { name: "The arena over time", layers, peak: graph.arena_bytes, height: 340, label: size, base: 2 },
    (x, y) => {
      const block = (marks, color, from, to, offset, len) => {
        const height = Math.max(y(offset) - y(offset + len), 4);
        const box = { x: x(from), width: x(to) - x(from), y: y(offset) - height, height };
        return make("rect", { ...marks, ...box, class: "block", style: tinted(color) });
      };
      // Large blocks go first, so that the views within them stay visible.
      const tensors = [...steps]
        .sort((a, b) => b.output.arena.span - a.output.arena.span)
        .map((step) => {
          const { offset, span, live_until } = step.output.arena;
          const from = step.index ?? 0;
          return block(
            step.marks,
            step.color,
            from,
            Math.min(Math.max(live_until - firstLayerId, from) + 1, layers),
            offset,
            span,
          );
        });
      const scratch = steps
        .filter((step) => step.scratch_bytes)
        .map((step) =>
          block(
            { "data-tip": `Scratch of layer ${step.index}: ${size(step.scratch_bytes)}` },
            "var(--fault)",
            step.index,
            step.index + 1,
            step.scratch_offset,
            step.scratch_bytes,
          ),
        );
      const live = graph.layers.map((layer, i) => `${i ? "L" : "M"}${x(i)} ${y(layer.live_bytes)}H${x(i + 1)}`);
      return [tensors, scratch, make("path", { class: "live", d: live.join("") })];
    },
  );
}

function costChart(layers, name, value, label, base) {
  const peak = largest(layers.map(value));
  return [
    make("p", {}, name),
    layerChart({ name, layers: layers.length, peak, height: 150, label, base }, (x, y) =>
      layers.filter(value).map((step) =>
        make("rect", {
          ...step.marks,
          class: "bar",
          style: tinted(step.color),
          x: x(step.index + 0.1),
          width: x(0.8) - x(0),
          y: y(value(step)),
          height: y(0) - y(value(step)),
        }),
      ),
    ),
  ];
}

function layerTable(layers) {
  return sortableTable(
    [
      { title: "Layer", value: (step) => step.index },
      { title: "Operator", value: (step) => step.title, color: (step) => step.color },
      { title: "Output", value: (step) => typeOf(step.output) },
      { title: "MACs", value: (step) => step.macs, bar: true },
      { title: "Weight bytes", value: (step) => step.weight_bytes, bar: true },
      { title: "Live RAM", value: (step) => step.live_bytes, bar: true },
    ],
    layers,
    (step) => step.marks,
  );
}

function edgeFacts(graph) {
  const describe = (tensor) => {
    const parts = [tensor.name, typeOf(tensor)];
    if (tensor.scale != null) parts.push(`scale ${tensor.scale}, zero point ${tensor.zero_point}`);
    if (tensor.contract) {
      const { layout, color, resize, mean, scale } = tensor.contract;
      const list = (values) =>
        new Set(values).size === 1 ? rounded(values[0]) : `[${values.map(rounded).join(", ")}]`;
      parts.push(`${layout}, ${color}, ${resize}, (pixel − ${list(mean)}) × ${list(scale)}`);
    }
    if (tensor.labels)
      parts.push(`${grouped(tensor.labels.length)} labels: ${shortened(tensor.labels.join("; "), 80)}`);
    return parts.filter(Boolean).join("  ·  ");
  };
  const rows = (role, tensors) => tensors.map((tensor, i) => [`${role} ${i}`, describe(tensor)]);
  return facts([...rows("Input", graph.inputs), ...rows("Output", graph.outputs)]);
}

function graphSections(graph) {
  const steps = stepsOf(graph);
  const layers = steps.slice(graph.inputs.length);
  const selfTest = graph.has_self_test ? "It has a self-test." : "It has no self-test.";
  const head = section(`Graph “${graph.name}”`, `${grouped(layers.length)} layers. ${selfTest}`, edgeFacts(graph));
  const table = section("Layers", "Click a heading to sort, or a layer to find it in every view.", layerTable(layers));
  if (steps.length > MOST_DRAWN_STEPS) {
    return [head, section("Charts", `A graph of over ${grouped(MOST_DRAWN_STEPS)} layers is not drawn.`), table];
  }
  const colors = FAMILIES.filter(([color]) => steps.some((step) => step.color === color));
  if (layers.some((step) => step.scratch_bytes)) colors.push(["var(--fault)", "scratch"]);
  const peak = layers.reduce((peak, step) => (step.live_bytes > peak.live_bytes ? step : peak), layers[0]);
  const peakRemark = peak
    ? ` The line is the total in use, which peaks at ${size(peak.live_bytes)} in layer ${peak.index}.`
    : "";
  return [
    head,
    section(
      "The arena over time",
      `Each block is a tensor, at its offset, for as long as it lives.${peakRemark}`,
      arenaChart(graph, steps),
      legend(colors),
    ),
    section(
      "Cost per layer",
      "",
      costChart(layers, "Multiply-accumulates", (step) => step.macs, amount, 10),
      costChart(layers, "Bytes of weights", (step) => step.weight_bytes, size, 2),
    ),
    make(
      "div",
      { class: "pair" },
      section(
        "The graph",
        "In the order of running. A dashed layer is a view, and does no work.",
        diagram(graph, steps),
      ),
      table,
    ),
  ];
}
