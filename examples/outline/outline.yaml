# corbie test examples/outline/outline.yaml --value page="$PWD/examples/outline/tides.html"
flow: outline
description: The title and the headings of an HTML file.

stages:
  read:
    job:
      script: ./outline.js
      input: { path: "${values.page}" }
      allow: ["fs.read:${values.page}"]
