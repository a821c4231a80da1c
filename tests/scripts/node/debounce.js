function debounce(fn, wait) {
  let timeout;
  return function (...args) {
    clearTimeout(timeout);
    timeout = setTimeout(() => fn.apply(this, args), wait);
  };
}

const search = debounce((query) => console.log(`Searching for "${query}"`), 1000);
const queue = [...input.keystrokes];

const interval = setInterval(() => {
  search(queue.shift());
  if (queue.length === 0) {
    clearInterval(interval);
    console.log('Done typing');
  }
}, 10);
