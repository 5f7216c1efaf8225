// The page: the file as a whole, then each graph.

const MOST_DRAWN_BLOBS = 2000;
const PART_COLORS = [
  "#7b8797",
  "#2f9e73",
  "#d9901a",
  "#9467cf",
  "#2aa5b8",
  "#c9629b",
  "#8a9a2b",
  "#a8704a",
  "#e6c84f",
  "#8fd0b0",
  "#4a4f8c",
  "#f0a58c",
  "#c5b3ea",
];

function readReport() {
  const steering = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;
  const escaped = (text) => text.replace(steering, (character) => `\\u{${character.codePointAt(0).toString(16)}}`);
  const revive = (key, value) => (typeof value === "string" ? escaped(value) : value);
  const report = JSON.parse(document.getElementById("report").textContent, revive);
  const properties = [...Object.entries(report.provenance), ...Object.entries(report.metadata)];
  return {
    ...report,
    properties: properties.map(([key, value]) => [shortened(escaped(key), 60), shortened(value, 2000)]),
  };
}

function figures(report) {
  const figure = (title, rough, exact) =>
    make("div", { class: "figure" }, title, make("b", {}, rough), make("span", {}, exact));
  const bytes = (title, value) => figure(title, size(value), `${grouped(value)} bytes`);
  const layers = report.graphs.flatMap((graph) => graph.layers);
  const values = sum(report.constants.map((tensor) => tensor.shape.reduce((a, b) => a * b, 1)));
  return make(
    "div",
    { class: "figures" },
    bytes("File", report.file_bytes),
    report.graphs.length === 0
      ? []
      : [
          bytes("RAM", report.arena_bytes),
          figure("Multiply-accumulates", amount(report.macs), grouped(report.macs)),
          figure(
            "Layers",
            grouped(layers.length),
            `views among them: ${grouped(layers.filter((layer) => layer.is_view).length)}`,
          ),
        ],
    report.macs == null
      ? []
      : figure("Stored values", amount(values), `in ${grouped(report.constants.length)} tensors`),
  );
}

function layout(report) {
  const metadataBytes = Math.min(report.metadata_bytes, report.file_bytes);
  const header = { kind: "header", offset: 0, bytes: report.records[0]?.offset ?? metadataBytes };
  const records = [header, ...report.records].map((part, i) => ({
    ...part,
    color: PART_COLORS[i % PART_COLORS.length],
  }));
  const read = records.at(-1).offset + records.at(-1).bytes;
  if (read < metadataBytes)
    records.push({ kind: "unreadable", offset: read, bytes: metadataBytes - read, color: "var(--fault)" });

  // Tensors with equal data share one blob.
  const blobs = [...new Map(report.constants.map((tensor) => [tensor.offset, tensor])).values()].map((tensor) => ({
    ...tensor,
    kind: `${tensor.name ?? `#${tensor.id}`}\n${typeOf(tensor)}, ${tensor.packing}, ${tensor.data}`,
    color: ["damaged", "missing"].includes(tensor.data) ? "var(--fault)" : "var(--filter)",
  }));
  const data = {
    kind: "tensor data",
    offset: metadataBytes,
    bytes: report.file_bytes - metadataBytes,
    color: "var(--filter)",
  };
  const strip = (parts) =>
    make(
      "div",
      { class: "strip" },
      parts.map((part) =>
        make("div", {
          style: `${tinted(part.color)}; flex-grow: ${part.bytes}`,
          "data-tip": `${part.kind}\n${grouped(part.bytes)} bytes at offset ${grouped(part.offset)}`,
        }),
      ),
    );
  const entries = (parts) => legend(parts.map((part) => [part.color, `${part.kind} ${size(part.bytes)}`]));
  const metadata = { kind: "header and records", offset: 0, bytes: metadataBytes, color: PART_COLORS[0] };
  const faultyBytes = sum(blobs.filter((blob) => blob.color === "var(--fault)").map((blob) => blob.bytes));
  const faulty = { kind: "damaged or missing", bytes: faultyBytes, color: "var(--fault)" };
  const drawnBlobs = blobs.length > 0 && blobs.length <= MOST_DRAWN_BLOBS ? blobs : [data];
  return section(
    "The file’s layout",
    "The whole file, and below it the header and records enlarged.",
    strip([metadata, ...drawnBlobs]),
    entries(faulty.bytes ? [metadata, data, faulty] : [metadata, data]),
    strip(records),
    entries(records),
  );
}

function tensorTable(constants) {
  return section(
    "Tensors",
    "Click a heading to sort.",
    sortableTable(
      [
        { title: "Number", value: (tensor) => tensor.id },
        { title: "Name", value: (tensor) => tensor.name ?? "", long: true },
        { title: "Type", value: typeOf },
        { title: "Bytes", value: (tensor) => tensor.bytes, bar: true },
        { title: "Offset", value: (tensor) => tensor.offset },
        { title: "Data", value: (tensor) => tensor.data },
      ],
      constants,
    ),
  );
}

function page(report) {
  const name = report.file.split(/[/\\]/).at(-1);
  document.title = `${name} · cbm inspect`;
  const format = report.version ? `CBM ${report.version}, aligned to ${report.alignment} bytes. ` : "";
  const fault =
    report.error &&
    make(
      "section",
      { class: "fault" },
      make("h2", {}, `Invalid: ${report.error.message}`),
      `Remedy: ${report.error.remedy}. What follows may be wrong.`,
    );
  return make(
    "main",
    {},
    make("h1", {}, name),
    make("p", {}, format, report.valid ? "It is valid, and every checksum matches." : ""),
    fault,
    figures(report),
    report.version && layout(report),
    report.graphs.map(graphSections),
    report.graphs.length === 0 && report.constants.length > 0 ? tensorTable(report.constants) : null,
    report.properties.length > 0 ? section("Provenance and metadata", "", facts(report.properties)) : null,
  );
}

document.querySelector("main").replaceWith(page(readReport()));
listen();
