import { compileStandalone, type User } from '../../policy/index.ts';

/** Named expressions over `user`. The function leaves out what is `null`, and throws if one fails. */
export function compileUserValues(
  kind: 'header' | 'claim',
  sources: Record<string, string>,
): (user: User) => [name: string, value: unknown][] {
  const compiled = Object.entries(sources).map(([name, source]) => {
    const evaluate = compileStandalone(source, 'user');
    return (user: User): [string, unknown] => {
      try {
        return [name, evaluate(user)];
      } catch (error) {
        throw new Error(
          `The ${kind} ${name} for the upstream cannot be made for this user: ${(error as Error).message}`,
        );
      }
    };
  });
  return (user) => compiled.map((entryFor) => entryFor(user)).filter(([, value]) => value !== null);
}
