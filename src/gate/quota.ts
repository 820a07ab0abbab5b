/** Counts what is open, per user and overall. */
export interface Quota {
  /** The name of the limit that is reached, or `undefined` if one more was counted. */
  take(user: string): string | undefined;
  release(user: string): void;
  count(): number;
}

export function createQuota(name: string, cap: { perUser: number; total: number }): Quota {
  const byUser = new Map<string, number>();
  let total = 0;
  return {
    take(user) {
      const held = byUser.get(user) ?? 0;
      if (total >= cap.total) return `${name}.total`;
      if (held >= cap.perUser) return `${name}.perUser`;
      byUser.set(user, held + 1);
      total++;
      return undefined;
    },
    release(user) {
      const held = (byUser.get(user) ?? 1) - 1;
      if (held > 0) byUser.set(user, held);
      else byUser.delete(user);
      total--;
    },
    count: () => total,
  };
}
