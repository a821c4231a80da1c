const start = new Date(input.start);

for (const timeZone of input.zones) {
  const formatted = new Intl.DateTimeFormat('en-US', {
    timeZone,
    weekday: 'short',
    month: 'short',
    day: 'numeric',
    hour: 'numeric',
    minute: '2-digit',
  }).format(start);
  console.log(`${timeZone.padEnd(20)} ${formatted}`);
}
