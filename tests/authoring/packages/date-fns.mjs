import { addBusinessDays, addMonths, eachWeekOfInterval, format, formatDistance, getISOWeek, intervalToDuration, intlFormat, parse, parseISO } from "date-fns"
import { de, ja } from "date-fns/locale"

const start = parseISO("2024-01-31T09:15:00Z")
const end = addMonths(start, 1)

export default {
  clamped: end.toISOString(),
  business: format(addBusinessDays(start, 10), "EEEE do MMMM yyyy"),
  locales: [de, ja].map((locale) => [format(start, "PPPPp", { locale }), formatDistance(start, end, { locale })]),
  weeks: eachWeekOfInterval({ start, end }, { weekStartsOn: 1 }).map((week) => getISOWeek(week)),
  duration: intervalToDuration({ start, end: parseISO("2025-03-02T10:00:00Z") }),
  parsed: parse("3. März 2021", "do MMMM yyyy", start, { locale: de }).toISOString(),
  intl: intlFormat(start, { dateStyle: "long" }, { locale: "en-GB" }),
}
