const EventEmitter = require('events');

class OrderProcessor extends EventEmitter {
  #revenue = 0;

  process(order) {
    if (order.total <= 0) return this.emit('rejected', order);
    this.#revenue += order.total;
    this.emit('accepted', order);
  }

  get revenue() {
    return this.#revenue;
  }
}

const processor = new OrderProcessor();
processor.on('accepted', ({ id }) => console.log(`Order ${id} accepted`));
processor.once('rejected', ({ id }) => console.log(`Order ${id} rejected`));
input.orders.forEach((order) => processor.process(order));
console.log(`Revenue: ${processor.revenue.toFixed(2)}`);
