# For each way of writing a definition (@ marks the gap): what fills it, and the start of each
# problem's place with some words of its text. a.js, data.yaml and kid.yaml exist.
"@":
  "": ": empty"
  "[a]": ": expected a mapping"
  "return 1": ": ends in .js"
  "flow: f": ': needs the field "stages"'
  "{ Flow: f }": [': needs one of', 'Flow: did you mean "flow"']
  "{ flow: f, agent: a }": "agent: one type"
  "{ flow: 1x, stages: {} }": ["flow: not a valid name", "stages: at least one"]
  "{ flow: '${input}', stages: { a.b: { job: a.js } } }": ["flow: not allowed", "stages.a.b: not a valid name"]
  "{ include: gone.yaml }": "include: does not exist"
  "{ include: main.yaml }": "include: cycle"
  "{ include: 'data.yaml#no.such' }": "include: nothing at"
  "{ include: 'data.yaml#list' }": "include: not a mapping"
  "{ include: kid.yaml, statechart: s }": "flow: one type"
"{ flow: f, stages: { a: { job: a.js } }, @ }":
  "description: 'a ${input}'": "description: not allowed"
  "title: '${stages.a.output}'": "title: not available"
  "keep: 1d12h": "keep: not a duration"
  "input: { n: int }": "input.n: not one of"
  "input: { type: object, properties: { n: { type: string, default: 1 } } }": "input.properties.n.default: does not fit"
  "limits: { depth: -1, jobs: 1.5, turns: 3 }": ["limits.turns: not a field", "limits.depth: whole number", "limits.jobs: whole number"]
  "emit: b": "emit: not a stage"
  "output: [{ x: '${item}' }]": "output[0].x: has each"
  "output: '${require(1)} ${eval} ${states}'": ["output: require", "output: eval", "output: states"]
  "output: '${values} ${values[input.k]} ${run.name}'": ["output: values.NAME", "output: values.NAME", "output: part of run"]
  "output: '${stages[input.k].output}'": "output: computed"
  "output: '${stages.a.outptu}'": 'output: did you mean "output"'
  "output: { a: [1.5, -.inf], b: .nan }": ["output.a[1]: Infinity", "output.b: NaN"]
  "output: '${1 +}'": "output: syntax error"
  "output: '${input'": "output: closing brace"
  "allow: [disk, 'fs.reed:x', 5]": ["allow[1]: fs.reed", "allow[2]: expected text"]
  "allow: ['${input.kind}:x', 'secret:${input.n}@*', 'secret:K@${input.d}']": ["allow[0]: scope", "allow[1]: scope", "allow[2]: scope"]
  "allow: ['net:${run.id}', 'web:${input.x}', 'net:https://${input.x}']": ["allow[0]: not available", "allow[1]: web", "allow[2]: URL"]
  "deny: 'net:${input.x}'": "deny: not allowed"
"{ flow: f, stages: { a: { job: a.js }, b-c: { job: a.js }, s: { job: a.js, @ } } }":
  "when: true": "stages.s.when: one expression"
  "when: '${input.a} ${input.b}'": "stages.s.when: one expression"
  "when: '${stages.b-c.failed}'": ["stages.s.when: ['b-c']", "stages.s.when: not available"]
  "when: '${item}', each: [1]": "stages.s.when: item"
  "follows: [a, z]": "stages.s.follows[1]: not a stage"
  "follows: s": "stages.s: s -> s"
  "each: words": "stages.s.each: expected a list"
  "each: '${item}'": "stages.s.each: item"
  "each: { items: [], emitted: a }": "stages.s.each: exactly one"
  "each: { emitted: s }": "stages.s.each.emitted: itself"
  "each: { blob: x }": "stages.s.each.blob: one expression"
  "each: { items: [], concurrency: 0, serial: yes }": ["stages.s.each.concurrency: from 1", "stages.s.each.serial: false or true"]
  "each: { items: [], concurrency: 2, serial: true }": "stages.s.each.serial: one of the two"
"{ flow: f, stages: { @ } }":
  "a: { job: a.js, each: { emitted: b } }, b: { job: a.js, follows: c }, c: { job: a.js, when: '${stages.a.failed}' }": "stages.a: a -> b -> c -> a"
  "a: {}": 'stages.a: needs the field "job"'
"{ flow: f, stages: { s: { job: @ } } }":
  "/a.js": "stages.s.job: absolute"
  "x/../a.js": "stages.s.job: has a .."
  "kid.yaml": "stages.s.job: machine: kid.yaml"
  "{ input: 1 }": "stages.s.job: exactly one"
  "{ script: a.js, machine: kid.yaml }": "stages.s.job: exactly one"
  "{ script: './${input.x}.js' }": "stages.s.job.script: one expression"
  "{ script: a.js, files: [gone.js], tags: '${input}' }": ["stages.s.job.files[0]: does not exist", "stages.s.job.tags: not allowed"]
  "{ script: a.js, timeout: 5, memory: lots, fuel: 0 }": ["stages.s.job.timeout: duration", "stages.s.job.memory: size", "stages.s.job.fuel: from 1"]
  "{ script: a.js, restart: { after: never, limit: 0, delay: 0s } }": ["stages.s.job.restart.after: failure or always", "stages.s.job.restart.limit: at least 1", "stages.s.job.restart.delay: at least 1ms"]
  "{ script: a.js, restart: { delay: 1m to 2s } }": "stages.s.job.restart.delay: below the start"
  "{ machine: kid.yaml, memory: 1MB, files: [] }": ["stages.s.job.files: only for a script", "stages.s.job.memory: only for a script"]
  "{ machine: a.js }": "stages.s.job.machine: script: a.js"
  "{ script: a.js, restart: 3 }": "stages.s.job.restart: with after, limit, delay"
  "{ script: a.js, allow: [net: a.test] }": "stages.s.job.allow[0]: after a colon"
  "{ machine: main.yaml }": "stages.s.job.machine: cycle"
  "{ machine: { include: main.yaml } }": "stages.s.job.machine.include: cycle"
  "{ machine: { flow: k, stages: { t: { job: gone.js } } } }": "stages.s.job.machine.stages.t.job: does not exist"
"{ statechart: c, states: { @ } }":
  "a: {}, b: {}": "states: initial"
  "a: { initial: c, states: { b: { states: { c: {} } } } }": "states.a.initial: not directly"
  "a: { states: { a: {} } }": "states.a.states.a: another state"
  "a: { jobs: { a: a.js } }": "states.a.jobs.a: another job"
  "a: { job: a.js, jobs: { b: a.js } }": "states.a.jobs: at most one"
  "a: { job: a.js, output: 1 }": "states.a.output: with a job"
  "a: { end: done, job: a.js }": "states.a.job: final state"
  "a-b: { output: '${states.a-1}' }": "states.a-b.output: ['a-b']"
  "a: { end: maybe }": "states.a.end: done or failed"
  "a: { on: { x: b, start: a, timer: a, '${y}': a } }": ["states.a.on.x: not a state", "states.a.on.start: no rule", "states.a.on.timer: no rule", "states.a.on.${y}: not allowed"]
  "a: { on: { x: [{ when: '${1}' }], y: [] } }": ["states.a.on.x[0]: go", "states.a.on.y: needs a state"]
  "a: { timers: { t: 1s } }": "states.a.timers.t: no rule"
  "a: { timers: { t: '7:30', done: 1s }, on: { t: a, done: a } }": ["states.a.timers.done: reserved", "states.a.timers.t: clock time"]
  "a: { ticket: t, states: { b: { on: { t: a } } } }": "states.a.states.b.on.t: belongs in"
  "a: { ticket: t, states: { b: { ticket: t } } }": "states.a.states.b.ticket: another ticket"
  "a: { ticket: t, timers: { t: 1s }, on: { t: a } }": "states.a.ticket: or a timer"
  "a: { ticket: t, defer: [t, done, x] }": ["states.a.defer[0]: ticket", "states.a.defer[1]: reserved", "states.a.defer[2]: no state has"]
  "a: { output: '${tickets.t}', states: { b: { ticket: t } } }": "states.a.output: not a ticket"
  "a: { output: '${[event.at, states.z, states.a.error, stages]}' }": ["states.a.output: part of an event", "states.a.output: not a state", "states.a.output: part of a state", "states.a.output: not available"]
  "a: { job: a.js, entry: { send: { to: a, event: done } } }": ["states.a.entry.send.event: reserved", "states.a.entry.send.to: starts a machine"]
  "a: { job: { machine: kid.yaml }, exit: { send: { to: a, event: x } } }": "states.a.exit.send.to: own child"
"{ agent: g, @ }":
  "prompt: hi": ': needs the field "model"'
  "model: { name: local }": "model: service"
  "model: { name: '${input.m}', service: other, secret: 'K*' }": ["model.name: not allowed", "model.service: anthropic or", "model.secret: secret's name"]
  "model: { name: gpt-x, address: 'http://me:pw@h.test' }": "model.address: credentials"
  "model: { name: gpt-x, address: 'http://*.test' }": "model.address: URL"
  "model: { name: gpt-x }, system: '${args.x}'": "system: tool's job"
"{ agent: g, model: { name: claude-x }, tools: { @ } }":
  "turn: { job: a.js }": "tools.turn: reserved"
  "t: { args: { a: any }, job: { script: a.js, input: '${args.b}' } }": "tools.t.job.input: not declared"
  "t: { args: { a: any }, job: { script: a.js, allow: 'net:${args.a}' } }": "tools.t.job.allow: not available"
  "t: { machine: kid.yaml }": "tools.t.machine: description"
  "t: { machine: gone.yaml, args: {} }": ["tools.t.args: not a field", "tools.t.machine: does not exist"]
