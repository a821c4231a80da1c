# corbie test examples/link-checker/links.yaml --input '{"url": "https://example.com/"}'
flow: link-checker
description: Follows every link on a page, and lists those that are broken.
input: { url: string }
title: Links on ${input.url}

# A page may link anywhere. The scripts can reach no file, program or secret.
allow: [network]

stages:
  find:
    job: { script: ./find.js, input: "${input.url}" }

  # Each link is checked as soon as `find` emits it.
  check:
    each: { emitted: find, concurrency: 16 }
    job:
      script: ./check.js
      input: ${item}
      restart: { limit: 1, delay: 500ms }

output:
  checked: ${stages.check.output.length}
  broken: >-
    ${stages.check.output
      .filter((link) => link.error || link.output >= 400)
      .map((link) => ({ url: link.item, why: link.error ?? `status ${link.output}` }))}
