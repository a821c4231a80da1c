import { DateTime, Duration, Info, Interval } from "luxon"

const start = DateTime.fromISO("2024-03-09T12:30:00", { zone: "America/New_York" })
const end = start.plus({ months: 1, days: 2, hours: 5 })

export default {
  acrossDst: [start.plus({ days: 1 }).toISO(), start.plus({ hours: 24 }).toISO()],
  zones: ["Asia/Kolkata", "Europe/London", "Australia/Lord_Howe"].map((zone) => end.setZone(zone).toISO()),
  formats: [start.toFormat("cccc d LLLL yyyy, HH:mm ZZZZ"), start.toHTTP(), start.toISOWeekDate()],
  locales: ["de", "fr", "ja"].map((locale) => start.setLocale(locale).toLocaleString(DateTime.DATE_HUGE)),
  months: Info.months("long", { locale: "es" }),
  parsed: DateTime.fromFormat("3 mai 2021", "d LLLL yyyy", { locale: "fr", zone: "utc" }).toISO(),
  difference: end.diff(start, ["weeks", "days", "hours"]).toObject(),
  relative: start.toRelative({ base: end }),
  human: Duration.fromObject({ hours: 2, minutes: 5 }).toHuman(),
  weeks: Interval.fromDateTimes(start, end).splitBy({ weeks: 1 }).map((week) => week.toISODate()),
  invalid: DateTime.fromISO("2023-02-29").invalidReason,
  name: DateTime.name,
}
