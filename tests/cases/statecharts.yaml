a-job-a-guard-and-a-timer-make-a-loop:
  machine: |
    statechart: c
    initial: step
    states:
      step:
        job: { script: ./again.js, input: "${states.step.output ?? []}" }
        on: { done: [{ when: "${event.data.length === 3}", go: over }, pause] }
      pause: { timers: { up: "${1}ms" }, on: { up: step } }
      over: { end: done, output: "${states.step.output}" }
  files: &scripts
    again.js: return [...input, job.name]
    same.js: return input
    fail.js: throw new Error("boom")
    talk.js: for (const name of input) emit(name, name + "!")
    spin.js: for (;;) {}
    peek.js: return env.get("HOME")
  expect: { output: [step, step#2, step#3] }
the-first-state-sees-start:
  machine: |
    statechart: c
    states: { over: { end: done, output: ["${event.name}", "${event.data}"] } }
  input: { n: 1 }
  expect: { output: [start, { n: 1 }] }
named-jobs-are-done-together:
  machine: |
    statechart: c
    initial: both
    states:
      both:
        jobs: { a: { script: ./same.js, input: 1 }, b: { script: ./same.js, input: 2 } }
        on: { done: over }
      over: { end: done, output: "${event}" }
  files: *scripts
  expect: { output: { name: done, from: both, data: { a: 1, b: 2 } } }
the-first-failure-goes-outward:
  machine: |
    statechart: c
    initial: outer
    states:
      outer:
        states:
          both:
            jobs: { a: ./fail.js, b: ./spin.js }
            on: { failed: { when: "${false}", go: both } }
        on: { failed: over }
      over: { end: done, output: "${[event.from, event.data.status, states.both.output]}" }
  files: *scripts
  expect: { output: [a, error, null] }
a-failure-that-nothing-takes-fails-the-run:
  machine: |
    statechart: c
    states: { work: { job: ./fail.js } }
  files: *scripts
  expect: { ends: error, says: "work: boom" }
a-denial-that-nothing-takes-denies-the-run:
  machine: |
    statechart: c
    states: { work: { job: ./peek.js } }
  files: *scripts
  expect: { ends: denied, refused: "env:HOME" }
a-denial-says-what-was-refused:
  machine: |
    statechart: c
    initial: work
    states:
      work: { job: ./peek.js, on: { failed: over } }
      over: { end: done, output: "${[event.data.refused, Object.keys(event.data).sort()]}" }
  files: *scripts
  expect: { output: ["env:HOME", [error, fix, layer, refused, status]] }
done-is-offered-to-its-state-alone:
  machine: |
    statechart: c
    initial: outer
    states:
      outer:
        states: { inner: { output: 1 } }
        timers: { late: 10ms }
        on: { done: wrong, late: over }
      wrong: { end: failed }
      over: { end: done, output: "${event}" }
  expect: { output: { name: late, from: outer, data: null } }
a-nested-final-state-finishes-its-parent:
  machine: |
    statechart: c
    initial: outer
    states:
      outer: { states: { last: { end: done, output: 7 } }, on: { done: over } }
      over: { end: done, output: ["${event.from}", "${states.outer.output}"] }
  expect: { output: [outer, 7] }
a-failed-final-state-fails-the-run-from-any-depth:
  machine: |
    statechart: c
    initial: outer
    states:
      outer: { states: { broken: { end: failed, output: 7 } }, on: { failed: over } }
      over: { end: done }
  expect: { ends: error, output: 7, says: broken }
an-output-state-accumulates:
  machine: |
    statechart: c
    initial: count
    states:
      count:
        output: ${(states.count.output ?? 0) + 1}
        on: { done: [{ when: "${event.data < 5}", go: count }, over] }
      over: { end: done, output: "${states.count.output}" }
  expect: { output: 5 }
a-failure-leaves-the-last-output:
  machine: |
    statechart: c
    initial: work
    states:
      work:
        job: { script: ./once.js, input: "${states.work.output}" }
        on: { done: work, failed: over }
      over: { end: done, output: "${states.work.output}" }
  files: { once.js: if (input) throw new Error("twice"); return "once" }
  expect: { output: once }
an-endless-chain-of-transitions-fails:
  machine: |
    statechart: c
    states: { spin: { output: 1, on: { done: spin } } }
  expect: { ends: error, says: 500 transitions }
so-does-one-through-jobs-that-cannot-start:
  machine: |
    statechart: c
    limits: { jobs: 1 }
    states: { work: { job: ./fail.js, on: { failed: work } } }
  files: *scripts
  expect: { ends: error, says: 500 transitions }
a-value-cannot-nest-without-end:
  machine: |
    statechart: c
    states: { wrap: { output: ["${states.wrap.output}"], on: { done: wrap } } }
  expect: { ends: error, says: [states.wrap.output, deeper than 200] }
guards-after-the-one-that-holds-are-not-evaluated:
  machine: |
    statechart: c
    initial: a
    states:
      a:
        output: 1
        on: { done: [{ when: "${event.data > 0}", go: over }, { when: "${input.no.such}", go: a }] }
      over: { end: done, output: fine }
  expect: { output: fine }
an-emit-moves-the-chart-and-later-ones-are-discarded:
  machine: |
    statechart: c
    initial: work
    states:
      work: { job: { script: ./talk.js, input: [other, go, stale] }, on: { go: rest } }
      rest: { output: "${event}", timers: { up: 20ms }, on: { up: over, stale: wrong } }
      wrong: { end: failed }
      over: { end: done, output: "${states.rest.output}" }
  files: *scripts
  expect: { output: { name: go, from: work, data: go! } }
an-emit-cannot-ring-a-timer-or-answer-a-ticket:
  machine: |
    statechart: c
    initial: work
    states:
      work:
        job: { script: ./talk.js, input: [bell, approve] }
        timers: { bell: 1h }
        ticket: approve
        on: { bell: wrong, approve: wrong, done: over }
      wrong: { end: failed }
      over: { end: done, output: safe }
  files: *scripts
  expect: { output: safe, says: own timer or ticket }
a-deferred-event-comes-back:
  machine: |
    statechart: c
    initial: work
    states:
      work: { job: { script: ./talk.js, input: [b, a] }, defer: [a, b], on: { done: next } }
      next: { on: { a: wrong, b: last } }
      last: { on: { a: over } }
      wrong: { end: failed }
      over: { end: done, output: "${event.data}" }
  files: *scripts
  expect: { output: a! }
a-bad-time-fails-the-run:
  machine: |
    statechart: c
    states: { wait: { timers: { up: "${input.at}" }, on: { up: wait } } }
  input: { at: "7:30" }
  expect: { ends: error, says: [states.wait.timers.up, two-digit] }
a-chart-without-an-end-meets-its-deadline:
  machine: |
    statechart: c
    limits: { timeout: 20ms }
    states: { wait: { timers: { up: 1ms }, on: { up: wait } } }
  expect: { ends: timeout }
a-parent-and-its-child-talk:
  machine: |
    statechart: c
    initial: outer
    states:
      outer:
        entry: { send: { to: kid, event: ping, data: 20 } }
        states:
          kid:
            job:
              machine:
                statechart: echo
                states:
                  listen:
                    on:
                      ping: { send: { to: parent, event: pong, data: "${[event.from, event.data + 1]}" } }
        on: { pong: over }
      over: { end: done, output: ["${event.from}", "${event.data}"] }
  expect: { output: [kid, [parent, 21]] }
a-send-to-a-child-that-is-not-running-is-no-failure:
  machine: |
    statechart: c
    initial: a
    states:
      a: { output: 1, on: { done: { go: kid, send: { to: kid, event: early } } } }
      kid: { job: { machine: { flow: f, stages: { s: { job: ./same.js } } } }, on: { done: over } }
      over: { end: done }
  files: *scripts
  expect: { says: early }
exit-then-transition-then-entry:
  machine: |
    flow: f
    stages:
      chart:
        job:
          machine:
            statechart: c
            initial: outer
            states:
              outer:
                entry: { send: { to: parent, event: e, data: +outer } }
                exit: { send: { to: parent, event: e, data: -outer } }
                states:
                  inner:
                    output: 1
                    entry: { send: { to: parent, event: e, data: +inner } }
                    exit: { send: { to: parent, event: e, data: "-${'inner'}" } }
                    on: { done: { go: next, send: [{ to: parent, event: e, data: move }] } }
              next:
                output: 1
                entry: { send: { to: parent, event: e, data: "+next on ${event.name}" } }
                on: { done: over }
              over: { end: done }
    output: ${stages.chart.emitted}
  expect: { output: [+outer, +inner, -inner, -outer, move, +next on done] }
a-guard-of-nan-does-not-hold:
  machine: |
    statechart: c
    initial: a
    states:
      a: { output: x, on: { done: [{ when: "${event.data * 2}", go: held }, passed] } }
      held: { end: done, output: held }
      passed: { end: done, output: passed }
  expect: { output: passed }
