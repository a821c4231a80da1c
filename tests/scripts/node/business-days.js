/**
 * Adds business days to a date, skipping weekends and holidays.
 */
function addBusinessDays(start, days, holidays = []) {
  const skip = new Set(holidays);
  const date = new Date(`${start}T00:00:00Z`);
  while (days > 0) {
    date.setUTCDate(date.getUTCDate() + 1);
    const isWeekend = [0, 6].includes(date.getUTCDay());
    if (!isWeekend && !skip.has(date.toISOString().split('T')[0])) days--;
  }
  return date;
}

const due = addBusinessDays(input.start, input.days, input.holidays);
return {
  iso: due.toISOString().slice(0, 10),
  display: due.toLocaleDateString('en-US', { weekday: 'long', year: 'numeric', month: 'long', day: 'numeric', timeZone: 'UTC' }),
};
