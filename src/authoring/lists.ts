export const unique = <Item>(items: Item[]): Item[] => [...new Set(items)];

/** Values whose keys are the same as JSON, in the order in which each key first comes. */
export function grouped<Value>(values: Value[], keyOf: (value: Value) => unknown): [Value, ...Value[]][] {
  const groups = new Map<string, [Value, ...Value[]]>();
  for (const value of values) {
    const key = JSON.stringify(keyOf(value));
    if (!groups.get(key)?.push(value)) groups.set(key, [value]);
  }
  return [...groups.values()];
}
