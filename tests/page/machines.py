"""The uploads that the page's tests run."""

from tests.support.server import definition

WORK = "const work = (ms) => { for (const end = Date.now() + ms; Date.now() < end; ); };\n"

PRICES = definition(
    """
flow: price-watch
title: Prices for ${input.region}
input: { region: string, shops: number }
stages:
  shops: { job: { script: ./shops.js, input: "${input}" } }
  rates: { job: { script: ./rates.js, restart: { limit: 2, delay: 100ms } } }
  fetch:
    each: { emitted: shops }
    job: { script: ./fetch.js, input: "${item}" }
  compare:
    job:
      script: ./compare.js
      input: { prices: "${stages.fetch.output}", rate: "${stages.rates.output}" }
  alert: { when: "${stages.rates.failed}", job: ./rates.js }
  report:
    job:
      input: "${stages.compare.output}"
      machine:
        flow: write-report
        stages: { render: { job: { script: ./render.js, input: "${input}" } } }
output:
  cheapest: ${stages.compare.output.cheapest}
  checked: ${stages.compare.output.checked}
  report: ${stages.report.output}
""",
    shops=WORK
    + """work(40); log(`found ${input.shops} shops in ${input.region}`);
for (let shop = 0; shop < input.shops; shop++) emit("shop", { shop, ms: 400 / input.shops })""",
    rates=WORK
    + """work(60); if (job.attempt === 1) throw new Error("the bank answered 503");
log("1 EUR is 11.62 NOK"); return 11.62""",
    fetch=WORK
    + """work(Math.floor(input.ms));
if (input.shop % 17 === 9) throw new Error(`shop ${input.shop} lists no price`);
return 40 + ((input.shop * 7 + 5) % 23)""",
    compare=WORK
    + """const found = input.prices.filter((each) => !each.error); work(90);
log(`${input.prices.length - found.length} shops gave no price`);
const [best] = found.sort((a, b) => a.output - b.output);
return { cheapest: { shop: best.item.shop, price: best.output }, checked: found.length }""",
    render=WORK
    + """work(70); log("wrote the report");
return blobs.make(`shop,price\\n${input.cheapest.shop},${input.cheapest.price}\\n`,
  { type: "text/csv" })""",
)

RELEASE = definition(
    """
statechart: release
title: Release 2.4.0
initial: building
states:
  building:
    jobs: { compile: ./step.js, test: ./step.js }
    on: { done: review, failed: broken }
  review:
    initial: asking
    on: { withdraw: withdrawn, rebuild: building }
    states:
      asking:
        ticket: approval
        timers: { remind: 1d }
        on:
          approval: [{ when: "${event.data === true}", go: shipped }, on_hold]
          remind: asking
      on_hold: { on: { resume: asking } }
  shipped: { end: done, output: shipped }
  withdrawn: { end: done, output: "${event.data}" }
  broken: { end: failed }
""",
    step="log(`${job.name} passed`)",
)

GATED = definition(
    """
flow: gated
stages:
  gate:
    job:
      machine:
        statechart: ask
        title: Delete the archive
        initial: asking
        states:
          asking: { ticket: approval, on: { approval: answered } }
          answered: { end: done, output: "${event.data}" }
"""
)

DENIED = definition(
    """
flow: digest
stages:
  first: { job: ./first.js }
  second: { follows: first, job: ./second.js }
""",
    first="return 1",
    second='return fs.read("/srv/notes.txt")',
)


def agent(address):
    return definition(
        f"""
agent: skipper
model: {{ name: local, service: openai-chat, address: "{address}" }}
prompt: When is the tide high in Oban and in Bergen?
tools:
  high_water:
    description: The hour of high tide
    args: {{ harbour: string }}
    job: {{ script: ./tides.js, input: "${{args.harbour}}" }}
  low_water: {{ description: The hour of low tide, job: ./tides.js }}
""",
        tides="return input.length",
    )
