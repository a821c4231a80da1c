statechart: approved-write
description: Replaces a note's whole text, if a person approves.
input: { name: string, text: string }
title: Write ${input.name}

initial: asking
states:
  asking:
    ticket: approval
    timers: { expired: 1d }
    entry:
      send: { to: parent, event: proposal, data: "${input}" }
    on:
      approval: [{ when: "${event.data === true}", go: writing }, declined]
      expired: declined
  writing:
    job:
      script: ./write.js
      input: { path: "${values.notes}/${input.name}", text: "${input.text}" }
      allow: ["fs.write:${values.notes}/**"]
    on: { done: written }
  written: { end: done, output: The note was written. }
  declined: { end: done, output: The change was turned down. }
