enum Priority {
  Low = 1,
  Medium,
  High,
}

interface Task {
  readonly id: string;
  priority: keyof typeof Priority;
  needs?: readonly string[];
}

function schedule(tasks: Task[]): string[] {
  const done = new Set<string>();
  const order: string[] = [];
  while (done.size < tasks.length) {
    const [next] = tasks
      .filter((t) => !done.has(t.id) && (t.needs ?? []).every((id) => done.has(id)))
      .sort((a, b) => Priority[b.priority] - Priority[a.priority]);
    if (!next) throw new Error('Circular dependency detected');
    done.add(next.id);
    order.push(`${next.id} [${Priority[Priority[next.priority]]}]`);
  }
  return order;
}

return schedule(input.tasks);
