async function fetchAllUsers(baseUrl) {
  const users = [];
  let page = 1;
  let totalPages = 1;

  do {
    const url = new URL('/users', baseUrl);
    url.searchParams.set('page', page);
    url.searchParams.set('per_page', 3);

    const response = await fetch(url, { headers: { Accept: 'application/json' } });
    if (!response.ok) {
      throw new Error(`HTTP ${response.status}: ${response.statusText}`);
    }
    const body = await response.json();
    users.push(...body.data);
    totalPages = body.total_pages;
    page++;
  } while (page <= totalPages);

  return users;
}

async function main() {
  const users = await fetchAllUsers(input.baseUrl);
  console.log(`Fetched ${users.length} users`);
  users.filter((u) => u.active).forEach((u) => console.log(`- ${u.name} <${u.email}>`));
}

main().catch((err) => {
  console.error('Error:', err.message);
  process.exit(1);
});
