# corbie test examples/feed-digest/digest.yaml --input '{"feeds": ["https://example.com/feed.xml"]}' --save .
flow: feed-digest
description: The newest posts of some RSS and Atom feeds, as one page of Markdown.
input:
  type: object
  properties:
    feeds: { type: array, items: { type: string } }
    posts: { type: integer, default: 20 }
  required: [feeds]

stages:
  fetch:
    each: ${input.feeds}
    job:
      script: ./fetch.js
      input: ${item}
      allow: [network]
      timeout: 30s
      restart: { limit: 2, delay: 250ms to 2s }

  # A feed that fails is named in the digest, and does not fail the run.
  write:
    job:
      script: ./write.js
      input: { feeds: "${stages.fetch.output}", most: "${input.posts}" }

output:
  digest: ${stages.write.output}
