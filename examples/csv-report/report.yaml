# corbie test examples/csv-report/report.yaml --input-file table=examples/csv-report/spending.csv --save .
flow: csv-report
description: Adds up one column of a table of any size, grouped by another, into a new table.
input:
  type: object
  properties:
    table: { description: A CSV or TSV file. }
    group: { type: string, default: category }
    sum: { type: string, default: amount }
  required: [table]

# There is no allow list: both jobs work on blobs alone.
stages:
  add:
    job: { script: ./add.js, files: [./totals.js], input: "${input}", memory: 128MB }
  write:
    job:
      script: ./write.js
      input: { columns: ["${input.group}", "${input.sum}"], rows: "${stages.add.output}" }

output:
  largest: ${stages.add.output[0]}
  report: ${stages.write.output}
