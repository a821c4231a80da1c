numbers-dates-and-text-follow-the-locale:
  script: |
    const when = new Date("2031-03-15T02:30:00Z")
    return [
      (1234.5).toLocaleString("de-DE"),
      new Intl.NumberFormat("en-IN", { style: "currency", currency: "INR" }).format(1234567.891),
      (12345678901234567890123n).toLocaleString(),
      when.toLocaleString("fr", { dateStyle: "full", timeStyle: "short", timeZone: "America/Lima" }),
      ["z", "ä", "a"].sort(new Intl.Collator("sv").compare),
      new Intl.PluralRules("en", { type: "ordinal" }).select(22),
      new Intl.ListFormat("es").format(["uno", "hijo"]),
      new Intl.RelativeTimeFormat("en", { numeric: "auto" }).format(-1, "day"),
      new Intl.DisplayNames("en", { type: "region" }).of("NO"),
      [...new Intl.Segmenter().segment("🇳🇴!")].length,
      "I".toLocaleLowerCase("tr"),
    ]
  expect:
    output:
      - 1.234,5
      - ₹12,34,567.89
      - "12,345,678,901,234,567,890,123"
      - vendredi 14 mars 2031 à 21:30
      - [a, z, ä]
      - two
      - uno e hijo
      - yesterday
      - Norway
      - 2
      - ı

parts-give-the-time-in-a-zone:
  script: |
    const options = { timeZone: "asia/kathmandu", hourCycle: "h23", hour: "2-digit", minute: "2-digit" }
    const format = Intl.DateTimeFormat("en-US", options)
    return [format.formatToParts(Date.UTC(2031, 0, 1)), format.resolvedOptions().timeZone]
  expect:
    output:
      - [{ type: hour, value: "05" }, { type: literal, value: ":" }, { type: minute, value: "45" }]
      - Asia/Katmandu

a-name-that-is-no-option-is-passed-over-as-in-node:
  script: 'return (1234).toLocaleString("de", { padTo: {}, useGrouping: false })'
  expect: { output: "1234" }

a-locale-without-data-is-refused:
  script: return (1.5).toLocaleString("tlh")
  expect: { ends: error, says: [tlh, 'add "en"', line 1] }

a-later-locale-stands-in-for-one-without-data:
  script: return (1.5).toLocaleString(["tlh", "de"])
  expect: { output: "1,5" }

an-unknown-time-zone-is-refused:
  script: 'return new Date().toLocaleTimeString("en-US", { timeZone: "Asia/Tokio" })'
  expect: { ends: error, says: [Asia/Tokio, not a time zone] }

a-wrong-value-lists-the-right-ones:
  script: 'return new Intl.DateTimeFormat("en", { month: "full" })'
  expect: { ends: error, says: [month, '"long"', '"full"'] }

an-unsupported-member-says-what-to-use:
  script: return new Intl.NumberFormat().formatRangeToParts(1, 2)
  expect: { ends: error, says: [not supported, use formatRange] }
