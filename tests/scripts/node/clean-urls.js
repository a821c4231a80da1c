function cleanUrl(raw) {
  try {
    const url = new URL(raw);
    for (const key of [...url.searchParams.keys()]) {
      if (key.startsWith('utm_')) url.searchParams.delete(key);
    }
    url.searchParams.sort();
    url.hash = '';
    return { url: url.toString(), params: Object.fromEntries(url.searchParams) };
  } catch {
    return { error: `Invalid URL: ${raw}` };
  }
}

return input.urls.map(cleanUrl);
