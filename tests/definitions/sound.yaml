# Between them, these use every field.
flow:
  flow: every-field
  description: [One., Two.]
  input: { site: string, port: "number?", rows: blob }
  title: Report on ${input.site}
  meta: { include: nothing, text: "${" }
  keep: 3d
  allow: ["net:${input.site}:${input.port}", "secret:KEY@net:${values.HOST}", "net:${input.site}/16"]
  deny: exec
  limits: { timeout: "${input.port}s", depth: 2, jobs: 10 }
  stages:
    first:
      job:
        script: ./a.js
        files: data.yaml
        input: { include: "${run.id}" }
        allow: ["fs.read:/data/${input.site}/**"]
        deny: [env]
        timeout: 1h30m
        restart: { after: always, limit: 4 in 10m, delay: 2s to 1m }
        memory: 64MiB
        fuel: 1e9
        tags: big
        meta: 1
    made: { when: "${!stages.first.failed}", job: { script: "${stages.first.output}" } }
    live: { each: { emitted: first, serial: true }, job: { machine: kid.yaml, input: "${item}" } }
    rows: { each: { blob: "${input.rows}", concurrency: 4 }, follows: made, job: a.js }
    list: { each: { items: [1] }, job: { machine: { include: kid.yaml, flow: renamed } } }
  emit: first
  output: ${stages.rows.output.filter((row) => !row.error)}
statechart:
  statechart: every-field
  initial: open
  states:
    open:
      initial: asking
      ticket: approve
      timers: { weekly: "fri 16:00 Europe/Oslo" }
      on: { weekly: open, approve: [{ when: "${event.data}", go: working }, lost] }
      states:
        asking:
          job: { machine: kid.yaml }
          timers: { nudge: "${input.wait}" }
          entry: { send: { to: asking, event: ticket, data: "${tickets.approve}" } }
          exit: { send: [{ to: parent, event: left }] }
          on: { nudge: { send: { to: second, event: hurry } } }
        working: { jobs: { one: a.js, second: { machine: kid.yaml } }, defer: stop }
        idle:
    counting: { output: "${(states.counting.output ?? 0) + 1}", on: { stop: lost } }
    lost: { end: failed, output: "${event.from}" }
agent:
  agent: every-field
  model: { name: local, service: openai-chat, address: "http://[::1]:8080/v1", secret: KEY, reply_tokens: 99 }
  limits: { turns: 3, show: 1KB }
  system: Serve ${input.who}.
  prompt: { question: "${input.question}" }
  reply: { type: object, properties: { answer: { type: string } } }
  tools:
    count:
      description: Counts
      when: ${input.may}
      args: { part: string }
      job: { script: a.js, input: "${[args, args.part]}" }
    ask:
      machine: { include: kid.yaml, description: Asks, input: { who: string, what: "any?" } }
      input: { who: "${input.who}" }
      meta: 1
      when: ${input.may}
