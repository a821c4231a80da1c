function main() {
  const { principal, annualRate, years } = input;
  const rate = annualRate / 100 / 12;
  const months = years * 12;
  const payment = (principal * rate) / (1 - Math.pow(1 + rate, -months));
  const money = (n) => '$' + n.toLocaleString('en-US', { minimumFractionDigits: 2, maximumFractionDigits: 2 });

  console.log('Monthly payment:', money(payment));
  console.log('Total interest:', money(payment * months - principal));
  console.log('-'.repeat(40));

  let balance = principal;
  for (let month = 1; month <= 3; month++) {
    const interest = balance * rate;
    balance -= payment - interest;
    console.log(`${String(month).padStart(3)} | ${money(interest).padStart(12)} | ${money(balance).padStart(14)}`);
  }
}

main();
