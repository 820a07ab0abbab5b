import { compileOverUser } from '../../identity/expressions.ts';
import type { User } from '../../policy/types.ts';

/** Named expressions over `user`. The function leaves out what is `null`, and throws if one fails. */
export function compileUserValues(
  kind: 'header' | 'claim',
  sources: Record<string, string>,
): (user: User) => [name: string, value: unknown][] {
  const compiled = Object.entries(sources).map(([name, source]) => {
    const evaluate = compileOverUser(source);
    return (user: User): [string, unknown] => {
      try {
        return [name, evaluate(user)];
      } catch {
        // The cause could quote a claim.
        throw new Error(`The ${kind} ${name} for the upstream cannot be made from this user's claims`);
      }
    };
  });
  return (user) => compiled.map((entryFor) => entryFor(user)).filter(([, value]) => value !== null);
}
