// A spreadsheet would run text that starts like a formula, so such text gets an apostrophe.
const field = (value) =>
  typeof value === "number"
    ? value
    : `"${value.replace(/^[=+\-@]/, "'$&").replaceAll('"', '""')}"`

const lines = [input.columns, ...input.rows].map((row) => row.map(field).join(",") + "\n")
return blobs.make(lines.join(""), { type: "text/csv" })
